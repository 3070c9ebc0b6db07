if(NOT TUTTI_CODED)
  return()
endif()

foreach(name algebra vector_codes product_codes)
  tutti_unit_test(${name}.c tutti_layer_coded_math tutti_layer_autotune)
endforeach()

foreach(name team_calls entries functions lost_workers)
  add_executable(${name} ${name}.c)
  target_link_libraries(${name} PRIVATE tutti_coded m)
endforeach()

add_executable(copy_array copy_array.c ${TUTTI_ARRAY_SOURCES})
target_link_libraries(copy_array PRIVATE tutti_layer_coded_math tutti_cli_common tutti_layer_autotune)

tutti_script_test(coded_commands.py LABELS long mpi-independent)
tutti_script_test(coded_files.py LABELS mpi-independent)
tutti_script_test(coded_programs.py LABELS long)
tutti_script_test(coded_python.py)
