foreach(program print_placement kill_rank)
  add_executable(launch_${program} ${program}.c)
  target_link_libraries(launch_${program} PRIVATE MPI::MPI_C)
endforeach()

tutti_unit_test(topology_formats.c tutti_layer_autotune PkgConfig::YAML)
target_sources(test_topology_formats PRIVATE ${PROJECT_SOURCE_DIR}/cli/yaml/topology_yaml.c)

tutti_script_test(launch_commands.py)
tutti_script_test(launch_here.py LABELS each-release)
tutti_script_test(launch_on_hosts.py LABELS long all-cpus) # it measures emulated links
