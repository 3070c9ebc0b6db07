/* The comment lines with which a recording adds to Matrix Market; docs/placement.md describes them. */
#pragma once

#include <stdint.h>
#include <xxhash.h>

constexpr int TUTTI_TRAFFIC_VERSION = 1;

#define TUTTI_TRAFFIC_MARK "tutti-traffic" /* VERSION */
#define TUTTI_TRAFFIC_TOTAL "total-bytes"  /* BYTES */
#define TUTTI_TRAFFIC_SECONDS "seconds"    /* SECONDS */
#define TUTTI_TRAFFIC_HOST "host"          /* ROW NAME */
#define TUTTI_TRAFFIC_MESSAGES "messages"  /* ROW COLUMN COUNT */

/* What `tutti launch` learns is such a recording, kept in the cache as this kind. */
#define TUTTI_TRAFFIC_KIND "traffic"

/* Returns the cache's key for one of the keys in TUTTI_LEARN, which are hexadecimal and separated by commas. */
static inline uint64_t tutti_traffic_compute_key(uint64_t launch_key, int rank_count)
{
    return XXH64(&launch_key, sizeof launch_key, rank_count);
}
