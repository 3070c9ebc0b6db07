# The simulated MPI has Open MPI's handles and hook. The sanitizers do not follow its coroutines.
set(CMAKE_REQUIRED_LIBRARIES MPI::MPI_C)
check_symbol_exists(OPEN_MPI mpi.h TUTTI_HAS_OPEN_MPI)

# All ranks share this copy of the mock driver. It is loaded at start-up, so no real driver is ever found.
add_library(simulated_cuda SHARED EXCLUDE_FROM_ALL ../device/mock_cuda.c ../device/reference_fold.c)
set_target_properties(simulated_cuda PROPERTIES OUTPUT_NAME cuda SOVERSION 1
                                                LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(simulated_cuda PRIVATE m Threads::Threads)

# The real library is linked only for the addresses that serve as predefined handles.
add_library(simulated_mpi OBJECT EXCLUDE_FROM_ALL rank_loader.c scheduler.c messages.c collectives.c communicators.c
            datatypes.c ../device/gpu_memory.c
            ${PROJECT_SOURCE_DIR}/src/schedule/problem.c ${PROJECT_SOURCE_DIR}/src/util/error.c
            ${PROJECT_SOURCE_DIR}/src/util/allocation.c)
target_link_libraries(simulated_mpi PUBLIC MPI::MPI_C -Wl,--push-state,--no-as-needed simulated_cuda -Wl,--pop-state
                                           ${CMAKE_DL_LIBS} m)

add_executable(simulator EXCLUDE_FROM_ALL main.c)
add_executable(transfer_counter EXCLUDE_FROM_ALL transfer_counter.c)
set_target_properties(simulator transfer_counter PROPERTIES ENABLE_EXPORTS ON)
target_link_libraries(simulator PRIVATE simulated_mpi)
target_link_libraries(transfer_counter PRIVATE simulated_mpi)

add_library(simulated_rank MODULE EXCLUDE_FROM_ALL program.c checked_call.c call_buffer.c choice_check.c
            reference_sum.c ${tutti_objects})
target_link_libraries(simulated_rank PRIVATE MPI::MPI_C m)
target_link_options(simulated_rank PRIVATE LINKER:-Bsymbolic,--wrap=tutti_pool_allocate,--wrap=tutti_pool_free
                                           LINKER:--wrap=tutti_call_dispatch,--wrap=tutti_task_select)

add_library(counted_rank MODULE EXCLUDE_FROM_ALL counted_program.c ${tutti_objects})
target_link_libraries(counted_rank PRIVATE MPI::MPI_C m)
target_link_options(counted_rank PRIVATE LINKER:-Bsymbolic,--wrap=tutti_discover_localities,--wrap=tutti_call_dispatch
                    LINKER:--wrap=tutti_step_read,--wrap=tutti_step_write,--wrap=tutti_step_add_done_bytes
                    LINKER:--wrap=tutti_packet_store_data)

if(TUTTI_HAS_OPEN_MPI AND NOT TUTTI_SANITIZE)
  add_custom_target(simulation ALL DEPENDS simulator simulated_rank transfer_counter counted_rank)
  add_test(NAME simulator COMMAND simulator $<TARGET_FILE:simulated_rank> 1 40)
  # In this job, a root catches up with hundreds of calls whose packets have overflowed its rings.
  add_test(NAME simulator_backlog COMMAND simulator $<TARGET_FILE:simulated_rank> 274 1)
  add_test(NAME transfer_counts COMMAND transfer_counter $<TARGET_FILE:counted_rank> 128 8192)
  set_tests_properties(simulator simulator_backlog transfer_counts PROPERTIES LABELS mpi-independent TIMEOUT 900)
endif()
