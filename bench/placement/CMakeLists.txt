add_executable(halo halo.c)
target_link_libraries(halo PRIVATE MPI::MPI_C)
