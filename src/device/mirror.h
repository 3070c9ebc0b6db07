/* A mirror is host memory with the layout of a device buffer, so the same datatypes and displacements apply to it.
 * Its segments are downloaded as they are needed and uploaded as they become final, in separate streams.
 * Only the listed rows are copied, never the gaps between them. No function here waits, and none is thread-safe. */
#pragma once

#include "device/queue.h"

/* A growing list of rows of device memory. Zero-initialised means empty; free() releases `items`. */
typedef struct {
    tutti_rows *items;
    size_t count, capacity;
    bool is_incomplete; /* memory ran out */
} tutti_row_list;

void tutti_row_list_append(tutti_row_list *list, tutti_rows rows);

typedef struct tutti_mirror tutti_mirror;

/* The lists, of which one may be empty, are copied. Driver errors go to `fault`. nullptr if memory runs out. */
[[nodiscard]] tutti_mirror *tutti_mirror_create(tutti_device *device, const tutti_row_list *downloads,
                                                const tutti_row_list *uploads, tutti_fault *fault);

/* Accepts nullptr. If `is_in_use`, something may still access the host memory, which is then never reused. */
void tutti_mirror_destroy(tutti_mirror *mirror, bool is_in_use);

/* What must be added to a device address to get its host address. */
ptrdiff_t tutti_mirror_get_offset(const tutti_mirror *mirror);

/* Begins a round of downloads and uploads. The previous round must have finished. */
void tutti_mirror_restart(tutti_mirror *mirror);

/* Polls the copies that are in flight, and starts further ones. */
void tutti_mirror_advance(tutti_mirror *mirror);

/* How many of the first `bytes` at a host address wait for no download, and so may be read or written.
 * Starts the download of the next ones. Any range may be given, also one outside the mirror. */
size_t tutti_mirror_fetch(tutti_mirror *mirror, const char *address, size_t bytes);

/* Whether all downloads have completed. */
bool tutti_mirror_is_downloaded(const tutti_mirror *mirror);

/* Declares host bytes final, so that their upload may start. No byte may be declared twice in a round. */
void tutti_mirror_commit(tutti_mirror *mirror, const char *address, size_t bytes);

/* Declares all bytes final and advances. Returns whether the round has finished, or a fault has ended it. */
bool tutti_mirror_finish(tutti_mirror *mirror);
