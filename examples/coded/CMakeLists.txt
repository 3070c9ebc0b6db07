foreach(name conjugate_gradients digits)
  add_executable(${name} ${name}.c)
  target_link_libraries(${name} PRIVATE tutti::tutti_coded m)
endforeach()
