add_executable(plan_cost plan_cost.c)
target_link_libraries(plan_cost PRIVATE tutti_layer_autotune)
add_library(simulated OBJECT simulated.c) # ./simulate builds and runs it; this keeps it compiling
target_link_libraries(simulated PRIVATE MPI::MPI_C)
