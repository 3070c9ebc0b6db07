foreach(name word_count train)
  add_executable(${name} ${name}.c)
  target_link_libraries(${name} PRIVATE tutti::tutti_coded)
endforeach()
