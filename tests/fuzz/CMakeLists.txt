# Programs in the build that ./dev fuzz makes. Other builds only compile the entry points, so that they stay in step.
function(tutti_fuzzer name)
  if(TUTTI_SANITIZE MATCHES fuzzer)
    add_executable(fuzz_${name} ${name}.c ${ARGN})
    target_link_libraries(fuzz_${name} PRIVATE tutti_cli_common tutti_core -fsanitize=fuzzer)
  else()
    add_library(fuzz_${name} OBJECT ${name}.c)
  endif()
endfunction()

tutti_fuzzer(cluster)
tutti_fuzzer(market)
tutti_fuzzer(npy ${PROJECT_SOURCE_DIR}/cli/coded/array.c ${PROJECT_SOURCE_DIR}/cli/coded/npy.c)
