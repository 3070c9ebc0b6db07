tutti_sources(sources .)
foreach(source ${sources})
  tutti_unit_test(${source} tutti_layer_autotune)
endforeach()
