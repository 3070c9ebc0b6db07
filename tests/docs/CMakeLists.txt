# The pages do not depend on the MPI, and the tutorial is written for the system's Open MPI.
if(TUTTI_MPIEXEC MATCHES "mpiexec[.]openmpi$" AND NOT TUTTI_SANITIZE)
  tutti_script_test(manual_pages.py)
endif()
