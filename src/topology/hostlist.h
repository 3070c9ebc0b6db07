/* Slurm's host lists: n[0-3,7],rack[1-2]node[01-16],gate. Whitespace separates names as commas do. */
#pragma once

#include "util/base.h"

#include <stdio.h>

constexpr int TUTTI_MAX_NAMES = 1 << 20;
constexpr int TUTTI_MAX_NAME_BYTES = 255;

typedef tutti_status tutti_name_visitor(void *context, const char *name, tutti_error *error);

/* Calls `visit` for each name in order, until it fails. A malformed or overlong `list` fails before the first call. */
tutti_status tutti_hostlist_expand(const char *list, tutti_name_visitor *visit, void *context, tutti_error *error);

/* Validates `list` and counts its names, without expanding it. */
tutti_status tutti_hostlist_count(const char *list, int *name_count, tutti_error *error);

/* Writes `names` as one list, with a range for each run of consecutive numbers. */
void tutti_hostlist_write(FILE *stream, const char *const *names, int name_count);

typedef struct {
    char text[TUTTI_MAX_NAME_BYTES + 1];
} tutti_name;

/* Returns `name` with %XX for each byte that would be syntax in a cluster file. The function is idempotent. */
tutti_name tutti_name_escape(const char *name);
