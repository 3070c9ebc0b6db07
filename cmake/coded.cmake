# Coded products and shuffles: the mathematics without MPI, libtutti_coded and its subcommands.

include(cmake/blas.cmake)
if(NOT TARGET PkgConfig::ALGEBRA)
  tutti_disable_part(TUTTI_CODED "coded products and shuffles" "libopenblas-dev liblapacke-dev")
  return()
endif()

tutti_sources(sources src/coded/math src/coded/math/shuffle)
add_library(tutti_layer_coded_math OBJECT ${sources})
target_compile_options(tutti_layer_coded_math PRIVATE -fopenmp-simd) # only the pragmas that vectorise sums; no threads
target_link_libraries(tutti_layer_coded_math PUBLIC PkgConfig::ALGEBRA Threads::Threads m)

tutti_sources(sources src/coded/runtime src/coded/runtime/functions src/coded/runtime/sharded
              src/coded/runtime/shuffle src/coded/runtime/sort)
tutti_library(tutti_coded ${sources} $<TARGET_OBJECTS:tutti_layer_coded_math>
              HEADERS coded.h functions.h matrix.h shuffle.h)
tutti_check_includes(tutti_coded coded)
target_link_libraries(tutti_coded PUBLIC tutti PRIVATE PkgConfig::ALGEBRA Threads::Threads m)

tutti_module(coded tutti_coded PkgConfig::ALGEBRA)

# The readers and writers of arrays, which tests and fuzzers link separately.
set(TUTTI_ARRAY_SOURCES array.c mtx.c npy.c)
list(TRANSFORM TUTTI_ARRAY_SOURCES PREPEND ${PROJECT_SOURCE_DIR}/cli/coded/)

# The Python package, with a symbolic link to the library. It has the same path in the build tree as in an installation.
set(TUTTI_PYTHON_DIR lib/python3/dist-packages CACHE STRING "Where the Python package goes, relative to the prefix")
set(package ${PROJECT_BINARY_DIR}/${TUTTI_PYTHON_DIR}/tutti)
file(GLOB modules CONFIGURE_DEPENDS python/tutti/*.py python/tutti/py.typed)
foreach(module ${modules})
  get_filename_component(name ${module} NAME)
  configure_file(${module} ${package}/${name} COPYONLY)
endforeach()
file(RELATIVE_PATH library ${CMAKE_INSTALL_PREFIX}/${TUTTI_PYTHON_DIR}/tutti
     ${CMAKE_INSTALL_FULL_LIBDIR}/libtutti_coded.so.0)
file(CREATE_LINK ${library} ${package}/libtutti_coded.so.0 SYMBOLIC)
install(FILES ${modules} ${package}/libtutti_coded.so.0 DESTINATION ${TUTTI_PYTHON_DIR}/tutti)
