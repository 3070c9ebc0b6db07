tutti_unit_test(zero_runs.c tutti_layer_transport)
tutti_unit_test(store_policy.c tutti_layer_transport)
tutti_unit_test(ring_set.c tutti_layer_transport)
set_property(TEST ring_set APPEND PROPERTY LABELS races)
add_executable(sparse_terms sparse_terms.c)
target_link_libraries(sparse_terms PRIVATE MPI::MPI_C m)
set_target_properties(sparse_terms PROPERTIES ENABLE_EXPORTS ON C_VISIBILITY_PRESET default) # for its PMPI_Isend
tutti_script_test(sparse_sums.py)
