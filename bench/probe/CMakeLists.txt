add_executable(probe_start_up start_up.c)
target_link_libraries(probe_start_up PRIVATE tutti)
add_executable(probe_fabrics fabrics.c)
target_link_libraries(probe_fabrics PRIVATE tutti_layer_topology m)
