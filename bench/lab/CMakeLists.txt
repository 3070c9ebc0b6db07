add_executable(collbench collbench.c)
target_link_libraries(collbench PRIVATE MPI::MPI_C m)
