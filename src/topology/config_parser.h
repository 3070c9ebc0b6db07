/* The syntax of cluster files: their lines as validated statements, with the host lists not yet expanded. */
#pragma once

#include "topology/cluster.h"

constexpr int TUTTI_MAX_INCLUDES = 256;

typedef struct {
    const char *subjects;         /* a host list of the hosts or switches that the line describes */
    const char *switches, *nodes; /* host lists of their children, or null */
    bool describes_hosts;
    tutti_link link; /* a parameter that the line does not give is negative */
    const char *origin;
    int line_number;
} tutti_statement;

/* A zero-initialized list is empty. */
typedef struct {
    tutti_statement *items;
    size_t count, capacity;
    struct {
        char *origin, *text; /* the statements point into both */
    } files[1 + TUTTI_MAX_INCLUDES];
    int file_count;
} tutti_statements;

/* Parses `text`, or the file `origin` if `text` is null, and all files that it includes. The caller frees `list`, even
 * on failure. `error` must not be null. */
tutti_status tutti_statements_read(tutti_statements *list, const char *text, size_t bytes, const char *origin,
                                   tutti_error *error);
void tutti_statements_free(tutti_statements *list);

/* Copies the parameters that `statement` gives to `link`. */
void tutti_statement_apply(const tutti_statement *statement, tutti_link *link);
