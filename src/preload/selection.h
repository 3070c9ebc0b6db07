/* Selecting the build for the process's MPI library, and resolving MPI functions to its wrappers. */
#pragma once

/* Returns the wrapper of the function `name`, or else its native definition, and stores it in `cache`. The first call
 * selects the build. `caller` is the return address of the program's call. Ends the process if nothing defines `name`.
 */
void *tutti_selection_resolve(void *_Atomic *cache, const char *name, const void *caller);
