# One static library for each directory of src. A layer may include only the layers that are declared above it.

tutti_layer(util)
tutti_layer(topology SUBDIRECTORIES inference)
tutti_layer(schedule)
tutti_layer(cost)
tutti_layer(algorithms SUBDIRECTORIES optimal_broadcast)
tutti_layer(autotune)

tutti_layer(transport MPI)
tutti_layer(device MPI)
tutti_layer(datatype MPI)
tutti_layer(reduction MPI)
tutti_layer(engine MPI)
tutti_layer(probe MPI)
tutti_layer(comm MPI)
tutti_layer(collectives MPI)
tutti_layer(dispatch MPI SUBDIRECTORIES gpu)
tutti_layer(report MPI)
tutti_layer(runtime MPI)

target_compile_options(tutti_layer_reduction PRIVATE -fopenmp-simd) # only the pragmas that vectorise loops; no threads
