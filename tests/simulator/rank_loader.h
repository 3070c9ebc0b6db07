/* Giving each rank a private copy of a module, and so of tutti's variables. */
#pragma once

typedef struct {
    char text[32];
} sim_file_path;

/* Returns a path that opens the file of `descriptor`. */
sim_file_path sim_get_descriptor_path(int descriptor);

/* Loads a new copy of the file `module`, and returns the address of `symbol` in it. Ends the job on failure. */
void *sim_load_symbol(const char *module, const char *symbol);
