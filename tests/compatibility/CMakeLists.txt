# Compatibility with releases 0.1.0 and 0.2.0. They wrote the cluster files and the recording here, so never edit those.
tutti_unit_test(released_files.c tutti_cli_common tutti_layer_mapping tutti_layer_autotune)
target_sources(test_released_files PRIVATE ${PROJECT_SOURCE_DIR}/cli/launch/recording.c)
set_tests_properties(released_files PROPERTIES WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})

tutti_script_test(released_commands.py LABELS long mpi-independent)
tutti_script_test(released_interface.py LABELS mpi-independent)
if(NOT TUTTI_SANITIZE) # it builds programs against an installation, without the sanitizers' flags
  tutti_script_test(released_programs.py LABELS mpi-independent)
endif()
