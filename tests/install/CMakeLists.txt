# Sanitizers change what the libraries export and need.
if(NOT TUTTI_SANITIZE)
  tutti_script_test(installed.py)
  tutti_script_test(site_modules.py)
  if(TUTTI_ABI STREQUAL abi)
    tutti_script_test(several_abis.py LABELS short)
  endif()
  if(TUTTI_CODED)
    tutti_script_test(wheel_install.py)
    set_tests_properties(wheel_install PROPERTIES COST 100) # it starts first, because it builds the project again
  endif()
endif()
