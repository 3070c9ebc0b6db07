# Builds the examples against an installed tutti, as a project of your own would:
#
#     cmake -S examples -B /tmp/examples -DCMAKE_PREFIX_PATH=PREFIX && cmake --build /tmp/examples
cmake_minimum_required(VERSION 4.4)
project(tutti_examples LANGUAGES C)

find_package(tutti 0.2 REQUIRED OPTIONAL_COMPONENTS coded)
add_subdirectory(collectives)
if(tutti_coded_FOUND)
  add_subdirectory(coded)
  add_subdirectory(shuffle)
endif()
