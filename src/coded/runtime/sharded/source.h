/* The root's description of a sharded matrix: its parts, and where workers get each. */
#pragma once

#include "coded/runtime/functions/client.h"
#include "coded/runtime/sharded/part_task.h"

typedef struct tutti_source {
    tutti_matrix shape;
    tutti_source_part *parts; /* in order of their rows; none is empty */
    size_t part_count, part_capacity;
    char **locators; /* the path of each file, or only the function's argument; padded with zeros to a word */
    size_t locator_count;
} tutti_source;

/* Reads the files' headers. Free `*source` after a failure too. */
[[nodiscard]] tutti_status tutti_source_open_files(const char *const *paths, size_t path_count, tutti_source **source,
                                                   tutti_error *error);

/* Has the workers load every block once, to learn its shape. Free `*source` after a failure too. */
[[nodiscard]] tutti_status tutti_source_open_function(tutti_team *team, const char *function,
                                                      const tutti_input *argument, size_t block_count,
                                                      tutti_source **source, tutti_error *error);
void tutti_source_free(tutti_source *source);

/* Fills `buffers` with a part and its locator, followed by `next`. */
void tutti_source_describe_part(const tutti_source *source, const tutti_source_part *part, const tutti_input *next,
                                tutti_input buffers[static 2]);

/* One task for each of some parts. */
typedef struct {
    tutti_part_request request;
    tutti_strided_matrix x;  /* contiguous, row-major; a part gets the rows of it that it multiplies */
    const bool *marked_rows; /* only parts with one of these rows of the matrix; nullptr for all */
    void (*receive)(void *context, tutti_source_part *part, const tutti_part_result *result);
    void *context;
} tutti_source_scan;

/* Runs the tasks on the workers, and passes on their results as they come. Publishes the details of a failure. */
[[nodiscard]] tutti_status tutti_source_run_scan(tutti_team *team, const tutti_source *source,
                                                 const tutti_source_scan *scan, tutti_error *error);
