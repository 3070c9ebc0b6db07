# A program finds a mock driver through LD_LIBRARY_PATH.
foreach(driver mock_cuda old_mock_cuda)
  add_library(${driver} MODULE mock_cuda.c reference_fold.c)
  set_target_properties(${driver} PROPERTIES OUTPUT_NAME cuda SUFFIX .so.1
                                             LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/${driver})
  target_link_libraries(${driver} PRIVATE m Threads::Threads)
endforeach()
target_compile_definitions(old_mock_cuda PRIVATE MOCK_OLD_DRIVER)

add_library(gpu_memory OBJECT gpu_memory.c placed_buffer.c reference_fold.c)
target_link_libraries(gpu_memory PUBLIC m Threads::Threads ${CMAKE_DL_LIBS})

tutti_unit_test(device_layer.c gpu_memory tutti_layer_reduction)
add_dependencies(test_device_layer mock_cuda)
set_property(TEST device_layer APPEND PROPERTY ENVIRONMENT LD_LIBRARY_PATH=${CMAKE_CURRENT_BINARY_DIR}/mock_cuda
                                                           ASAN_OPTIONS=detect_leaks=0) # resources last until exit

tutti_unit_test(half_sums.c gpu_memory tutti_layer_reduction)

add_executable(device_calls device_calls.c)
target_link_libraries(device_calls PRIVATE gpu_memory MPI::MPI_C)
tutti_script_test(device_buffers.py)
if(NOT TUTTI_SANITIZE) # the mock's kernels are too slow there
  tutti_script_test(device_paths.py LABELS mpi-independent)
endif()
