if(NOT TUTTI_PLACEMENT)
  return()
endif()

tutti_unit_test(map.c tutti_layer_mapping tutti_layer_autotune)
foreach(program traffic topology)
  add_executable(${program} ${program}.c)
  target_link_libraries(${program} PRIVATE MPI::MPI_C Threads::Threads)
endforeach()

# The same Fortran program through each binding, and as a library that Python loads in a scope of its own.
string(REPLACE mpicc mpifort mpifort ${MPI_C_COMPILER})
set(source ${CMAKE_CURRENT_SOURCE_DIR}/bindings.F90)
add_custom_command(OUTPUT with_mpi with_mpi_f08 bindings.so DEPENDS ${source}
  COMMAND ${mpifort} ${source} -o with_mpi
  COMMAND ${mpifort} ${source} -DF08 -o with_mpi_f08
  COMMAND ${mpifort} ${source} -shared -fPIC -o bindings.so)
add_custom_target(placement_bindings ALL DEPENDS with_mpi)

tutti_script_test(place_command.py)
tutti_script_test(record_and_reorder.py)
