add_executable(probe_described described.c)
target_link_libraries(probe_described PRIVATE tutti)
add_library(probe_pretend MODULE pretend.c)
target_link_libraries(probe_pretend PRIVATE MPI::MPI_C ${CMAKE_DL_LIBS})
set_target_properties(probe_pretend PROPERTIES PREFIX "" LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
target_compile_options(probe_pretend PRIVATE -fno-sanitize=all)
tutti_script_test(probe.py)
set_tests_properties(probe PROPERTIES RUN_SERIAL ON) # other tests would disturb what it measures
