cmake_minimum_required(VERSION 4.4)
project(tutti VERSION 0.3.0 LANGUAGES C DESCRIPTION "MPI collectives planned for the cluster that the job really got")

# Clang builds only the fuzzers.
if(NOT (CMAKE_C_COMPILER_ID STREQUAL GNU AND CMAKE_C_COMPILER_VERSION VERSION_GREATER_EQUAL 16)
   AND NOT (CMAKE_C_COMPILER_ID STREQUAL Clang AND CMAKE_C_COMPILER_VERSION VERSION_GREATER_EQUAL 22))
  message(FATAL_ERROR "tutti needs GCC 16 or later, but ${CMAKE_C_COMPILER} is ${CMAKE_C_COMPILER_ID} "
                      "${CMAKE_C_COMPILER_VERSION}. Set CC to a newer compiler, or run ./dev, which installs one.")
endif()

option(TUTTI_CODED "Build coded products and shuffles (needs CBLAS and LAPACKE)" ON)
option(TUTTI_PLACEMENT "Use Scotch for rank placement" ON)
option(TUTTI_TESTS "Build the tests, benchmarks and examples (needs cmocka)" OFF)
set(TUTTI_SANITIZE "" CACHE STRING "Sanitizers, as for -fsanitize=")
if(NOT CMAKE_BUILD_TYPE AND PROJECT_SOURCE_DIR STREQUAL CMAKE_SOURCE_DIR)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()

include(GNUInstallDirs)
set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME build) # what a further build adds to an installation
include(cmake/mpi.cmake)
find_package(PkgConfig REQUIRED)
find_package(Threads REQUIRED)
pkg_check_modules(JANSSON REQUIRED IMPORTED_TARGET jansson)
find_path(XXHASH_INCLUDE_DIR xxhash.h REQUIRED)

include(cmake/targets.cmake)
include(cmake/collectives.cmake)
include(cmake/placement.cmake)
if(TUTTI_CODED)
  include(cmake/coded.cmake)
endif()
include(cmake/install.cmake)
if(TUTTI_TESTS)
  set(CTEST_RESOURCE_SPEC_FILE ${PROJECT_BINARY_DIR}/cpus.json)
  enable_testing()
  include(cmake/tests.cmake)
endif()
