/* tutti's entries in LD_PRELOAD. */
#pragma once

/* Removes the libraries of every installation of tutti from the variable. Returns whether there were any. */
bool tutti_preload_variable_remove(void);
