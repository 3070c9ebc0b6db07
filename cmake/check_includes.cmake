# Script: fails if a file under DIRECTORY includes a header from a directory of src that is not in the list ALLOWED.

file(GLOB_RECURSE files ${DIRECTORY}/*.[ch])
foreach(file ${files})
  file(STRINGS ${file} includes REGEX "^#include \"")
  foreach(include ${includes})
    string(REGEX MATCH "\"([^/]*)/" match "${include}")
    if(NOT CMAKE_MATCH_1 IN_LIST ALLOWED)
      message(SEND_ERROR "${file}: ${include} is from a later layer; cmake/layers.cmake gives their order")
    endif()
  endforeach()
endforeach()
