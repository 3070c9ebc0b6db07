add_executable(histogram histogram.c)
target_link_libraries(histogram PRIVATE tutti::tutti)

add_executable(heat heat.c)
target_link_libraries(heat PRIVATE MPI::MPI_C)
