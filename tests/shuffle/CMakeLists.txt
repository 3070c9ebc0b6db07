tutti_unit_test(shuffle_mathematics.c tutti_layer_coded_math tutti_layer_autotune)

add_executable(shuffle_checks shuffle_checks.c mapreduce_checks.c feed_checks.c unified_checks.c)
target_link_libraries(shuffle_checks PRIVATE tutti_coded m)
tutti_script_test(shuffles.py)
tutti_script_test(sort.py LABELS long)
tutti_script_test(unified.py LABELS long mpi-independent)
