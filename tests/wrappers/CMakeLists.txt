foreach(program calls communicators)
  add_executable(wrappers_${program} ${program}.c)
  target_link_libraries(wrappers_${program} PRIVATE MPI::MPI_C)
endforeach()
add_executable(wrappers_wide_calls calls.c)
target_compile_definitions(wrappers_wide_calls PRIVATE WIDE)
target_link_libraries(wrappers_wide_calls PRIVATE MPI::MPI_C)

foreach(library profiler gpu faulty_host)
  add_library(wrappers_${library} MODULE ${library}.c)
  set_target_properties(wrappers_${library} PROPERTIES PREFIX "" LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
  target_link_libraries(wrappers_${library} PRIVATE MPI::MPI_C ${CMAKE_DL_LIBS})
endforeach()

# The same Fortran program through each binding. mpif.h declares no interfaces, so its calls look mismatched.
string(REPLACE mpicc mpifort mpifort ${MPI_C_COMPILER})
set(source ${CMAKE_CURRENT_SOURCE_DIR}/calls.F90)
add_custom_command(OUTPUT with_mpif_h with_mpi with_mpi_f08 fortran_calls.so DEPENDS ${source}
  COMMAND ${mpifort} ${source} -DHEADER -fallow-argument-mismatch -w -o with_mpif_h
  COMMAND ${mpifort} ${source} -fallow-argument-mismatch -w -o with_mpi
  COMMAND ${mpifort} ${source} -DF08 -o with_mpi_f08
  COMMAND ${mpifort} ${source} -DF08 -shared -fPIC -o fortran_calls.so)
add_custom_target(wrappers_fortran ALL DEPENDS with_mpi)

tutti_script_test(wrappers.py LABELS each-release)
tutti_script_test(refusals.py)
tutti_script_test(report_and_bench.py LABELS long)
tutti_script_test(guest.py)

# What a build for Open MPI 6 adds to libtutti_wrappers, and a binding like that version's.
add_library(wrappers_descriptors MODULE ${PROJECT_SOURCE_DIR}/src/pmpi/descriptors.c)
set_target_properties(wrappers_descriptors PROPERTIES PREFIX "" LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
target_compile_definitions(wrappers_descriptors PRIVATE TUTTI_DESCRIPTOR_BINDINGS)
target_link_libraries(wrappers_descriptors PRIVATE MPI::MPI_C ${CMAKE_DL_LIBS})
add_library(wrappers_mock_binding OBJECT mock_binding.c)
target_link_libraries(wrappers_mock_binding PRIVATE MPI::MPI_C)

add_executable(wrappers_waits waits.c)
target_link_libraries(wrappers_waits PRIVATE MPI::MPI_C)
