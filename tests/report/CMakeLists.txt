tutti_unit_test(report_analysis.c tutti_layer_report)

add_executable(report_synthetic_job synthetic_job.c)
target_link_libraries(report_synthetic_job PRIVATE tutti_layer_report)

# Unoptimised, so that each call keeps its function and its line. The second program has no symbols.
foreach(program report_patterns report_stripped)
  add_executable(${program} patterns.c)
  target_compile_options(${program} PRIVATE -O0 -g)
  target_link_libraries(${program} PRIVATE MPI::MPI_C)
endforeach()
target_link_options(report_stripped PRIVATE -s)

tutti_script_test(report_jobs.py)
tutti_script_test(report_page.py LABELS mpi-independent)
