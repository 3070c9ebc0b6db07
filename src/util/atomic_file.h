/* Output files that are replaced atomically, so that a reader never sees a partial file. */
#pragma once

#include "util/base.h"

#include <stdio.h>

typedef struct {
    FILE *file;
    char *path;           /* null for standard output */
    char *temporary_path; /* null if `file` is the destination itself */
} tutti_output;

/* Opens a temporary file in the directory of `path`. A null `path` and "-" mean standard output. A device or a pipe
 * is opened directly. */
tutti_status tutti_output_open(tutti_output *output, const char *path, tutti_error *error);

/* Closes `output`. If `status` is TUTTI_OK and every write succeeded, renames the temporary file to the destination.
 * Otherwise removes it and leaves an existing destination unchanged. Returns the first failure, including `status`. */
tutti_status tutti_output_close(tutti_output *output, tutti_status status, tutti_error *error);

/* Checks that `path`, which will be written much later, is writable. The caller frees `*absolute_path`. */
tutti_status tutti_output_check_writable(const char *path, char **absolute_path, tutti_error *error);
