if(TUTTI_SANITIZE STREQUAL thread)
  tutti_script_test(races.py LABELS races all-cpus)
endif()
