/* The assertion of the coded tests that are MPI programs. A failure prints the message in `last_error`. */
#pragma once

#include <stdio.h>
#include <stdlib.h>
#include <tutti/coded.h>

static tutti_error last_error;

static inline void expect(bool condition, const char *description)
{
    if (condition) return;
    fprintf(stderr, "failed: %s (%s)\n", description, last_error.message);
    MPI_Abort(MPI_COMM_WORLD, EXIT_FAILURE);
    abort();
}
