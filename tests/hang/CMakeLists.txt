# Without optimisation, each call keeps its own line.
add_executable(hang_in_c hangs.c)
target_compile_options(hang_in_c PRIVATE -g -O0)
target_link_libraries(hang_in_c PRIVATE MPI::MPI_C)

string(REPLACE mpicc mpifort mpifort ${MPI_C_COMPILER})
set(source ${CMAKE_CURRENT_SOURCE_DIR}/hangs.F90)
add_custom_command(OUTPUT hang_with_mpi hang_with_mpi_f08 DEPENDS ${source}
  COMMAND ${mpifort} ${source} -g -O0 -fallow-argument-mismatch -w -o hang_with_mpi
  COMMAND ${mpifort} ${source} -g -O0 -DF08 -o hang_with_mpi_f08)
add_custom_target(hang_fortran ALL DEPENDS hang_with_mpi)

tutti_unit_test(hang_notice.c tutti_cli_hang tutti_cli_common tutti_layer_util Threads::Threads)
target_sources(test_hang_notice PRIVATE ${PROJECT_SOURCE_DIR}/cli/offline/sidecar.c)
tutti_script_test(diagnosis.py LABELS long)
