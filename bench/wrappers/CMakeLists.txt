add_executable(call_overhead call_overhead.c)
target_link_libraries(call_overhead PRIVATE MPI::MPI_C)
