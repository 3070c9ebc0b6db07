add_executable(stress stress.c random_call.c ${PROJECT_SOURCE_DIR}/src/schedule/problem.c
                      ${PROJECT_SOURCE_DIR}/src/util/error.c ${PROJECT_SOURCE_DIR}/src/util/allocation.c)
target_link_libraries(stress PRIVATE gpu_memory)
set_target_properties(stress PROPERTIES ENABLE_EXPORTS ON C_VISIBILITY_PRESET default) # for its clock
set(programs scenarios nonstandard_calls datatypes pending nonblocking_calls sums call_counts flow_control loose_arguments resources)
list(APPEND programs repeated_calls scans user_operations)
foreach(program ${programs})
  add_executable(${program} ${program}.c)
endforeach()
add_executable(nonblocking_calls_by_api nonblocking_calls.c)
target_compile_definitions(nonblocking_calls_by_api PRIVATE API)
target_link_libraries(nonblocking_calls_by_api PRIVATE tutti)
foreach(program stress ${programs})
  target_link_libraries(${program} PRIVATE MPI::MPI_C Threads::Threads m)
endforeach()

string(REPLACE mpicc mpifort mpifort ${MPI_C_COMPILER})
set(source ${CMAKE_CURRENT_SOURCE_DIR}/nonblocking_calls.F90)
if(NOT TUTTI_HAS_BCAST_INIT)
  set(extension -DEXTENSION)
endif()
add_custom_command(OUTPUT nonblocking_calls_mpif_h nonblocking_calls_f08 DEPENDS ${source}
  COMMAND ${mpifort} ${source} ${extension} -DHEADER -fallow-argument-mismatch -w -o nonblocking_calls_mpif_h
  COMMAND ${mpifort} ${source} ${extension} -DF08 -o nonblocking_calls_f08)
if(NOT TUTTI_ABI STREQUAL abi) # it has no Fortran bindings
  add_custom_target(nonblocking_calls_fortran ALL DEPENDS nonblocking_calls_f08)
endif()

tutti_script_test(collectives.py LABELS long SHORT Collectives.test_scenarios)
tutti_script_test(fast_path.py LABELS short)
tutti_script_test(native_compatibility.py LABELS each-release)
tutti_script_test(native_parity.py LABELS long SHORT NativeParity.test_packets_that_precede_their_receives
                  NativeParity.test_persistent_handles)
tutti_script_test(non_blocking.py LABELS long SHORT NonBlocking.test_stress)
tutti_script_test(one_host.py LABELS short all-cpus)
tutti_script_test(repeatable_sums.py LABELS long SHORT Sums.test_one_rank_on_each_host)
tutti_script_test(scans.py)
tutti_script_test(trials.py LABELS long)
tutti_script_test(user_operations.py)
tutti_unit_test(arithmetic.c tutti_layer_reduction)
