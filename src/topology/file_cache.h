/* Texts cached between jobs under $XDG_CACHE_HOME/tutti. No function here fails a job: write errors are ignored, and a
 * corrupt file reads as missing. Writes are atomic, so one of two concurrent writers wins. */
#pragma once

#include "topology/cluster.h"

/* Returns the text stored under `kind` and `key`, which the caller frees, or null. */
char *tutti_file_cache_load(const char *kind, uint64_t key);

/* The keys of a `kind` share a bounded number of files, so `text` may evict another. A null `text` is ignored. */
void tutti_file_cache_save(const char *kind, uint64_t key, const char *text);

/* The same for a cluster, stored as a cluster file. Loading leaves the empty `cluster` unchanged if there is none. */
void tutti_file_cache_load_cluster(const char *kind, uint64_t key, tutti_cluster *cluster);
void tutti_file_cache_save_cluster(const char *kind, uint64_t key, const tutti_cluster *cluster);
