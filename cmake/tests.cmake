# Functions that declare tests, and the directories of tests, benchmarks and examples.

pkg_check_modules(CMOCKA REQUIRED IMPORTED_TARGET cmocka)
set(TUTTI_PYTHON /usr/bin/python3 CACHE FILEPATH "A Python that has NumPy, SciPy and mpi4py")
string(REGEX REPLACE "mpicc(_abi)?" mpiexec mpiexec ${MPI_C_COMPILER})
set(TUTTI_MPIEXEC ${mpiexec} CACHE FILEPATH "The launcher of the MPI that tutti is built for")
include_directories(tests)

# CTest assigns each script test a CPU, to which tests/harness.py confines it. Ranks yield while they poll, and would
# otherwise lose a time slice to another test at each yield.
cmake_host_system_information(RESULT cpu_count QUERY NUMBER_OF_LOGICAL_CORES)
foreach(index RANGE 1 ${cpu_count})
  list(APPEND cpus "{\"id\": \"${index}\"}")
endforeach()
list(JOIN cpus ", " cpus)
file(WRITE ${CTEST_RESOURCE_SPEC_FILE} "{\"version\": {\"major\": 1, \"minor\": 0}, \"local\": [{\"cpus\": [${cpus}]}]}")

# tutti_unit_test(FILE LIBRARY...): a cmocka program without MPI. Its label is "unit".
function(tutti_unit_test file)
  get_filename_component(name ${file} NAME_WE)
  add_executable(test_${name} ${file})
  target_link_libraries(test_${name} PRIVATE PkgConfig::CMOCKA ${ARGN} m)
  add_test(NAME ${name} COMMAND test_${name})
  set_tests_properties(${name} PROPERTIES LABELS unit TIMEOUT 300 ENVIRONMENT OPENBLAS_NUM_THREADS=1)
endfunction()

# tutti_script_test(FILE [LABELS LABEL...] [SHORT CLASS.METHOD...]): a Python unittest file that starts commands and MPI
# jobs through tests/harness.py. SHORT adds a test of only those methods, with the label "short".
# docs/architecture.md explains the labels.
function(tutti_script_test file)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "LABELS;SHORT")
  get_filename_component(name ${file} NAME_WE)
  get_filename_component(file ${file} ABSOLUTE)
  set(command ${CMAKE_COMMAND} -E env PYTHONPATH=${PROJECT_SOURCE_DIR}/tests
    TEST_TUTTI=$<TARGET_FILE:tutti_command> TEST_PROGRAMS=${CMAKE_CURRENT_BINARY_DIR} TEST_BUILD=${PROJECT_BINARY_DIR}
    TEST_MPIEXEC=${TUTTI_MPIEXEC} TEST_SANITIZE=${TUTTI_SANITIZE} ${TUTTI_PYTHON} -B ${file})
  set(properties TIMEOUT 900 RESOURCE_GROUPS cpus:1)
  if(all-cpus IN_LIST arg_LABELS)
    set(properties TIMEOUT 900 RUN_SERIAL true)
  endif()

  add_test(NAME ${name} COMMAND ${command})
  set_tests_properties(${name} PROPERTIES ${properties} LABELS "${arg_LABELS}")
  if(arg_SHORT)
    add_test(NAME ${name}_short COMMAND ${command} ${arg_SHORT} CONFIGURATIONS short)
    set_tests_properties(${name}_short PROPERTIES ${properties} LABELS short)
  endif()
endfunction()

# Each public header must compile when it is the only one included.
add_custom_target(tutti_verify_headers ALL)
add_dependencies(tutti_verify_headers all_verify_interface_header_sets)

# Preloaded into ranks that oversubscribe the cores, so that they yield while they poll.
add_library(yield MODULE bench/lab/yield.c)
set_target_properties(yield PROPERTIES PREFIX "" LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
target_compile_options(yield PRIVATE -fno-sanitize=all)

file(GLOB list_files CONFIGURE_DEPENDS tests/*/CMakeLists.txt bench/*/CMakeLists.txt
     examples/*/CMakeLists.txt)
if(NOT TUTTI_CODED)
  list(FILTER list_files EXCLUDE REGEX "/(coded|shuffle)/CMakeLists.txt")
endif()
if(NOT TUTTI_PLACEMENT)
  list(FILTER list_files EXCLUDE REGEX "/placement/CMakeLists.txt")
endif()
foreach(list_file ${list_files})
  get_filename_component(directory ${list_file} DIRECTORY)
  add_subdirectory(${directory})
endforeach()
