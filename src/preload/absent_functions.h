/* libtutti_preload defines functions that the process's MPI may lack, such as those of MPI 4 under Open MPI 4. Programs
 * like mpi4py test weak references to learn whether they can call them. */
#pragma once

/* Makes the C functions that neither the library `mpi_handle` nor the global scope defines undefined again: weak
 * references that are already bound become null, and later lookups fail. */
void tutti_absent_functions_hide(void *mpi_handle);
