/* The two uses of recorded traffic besides a recording: a cache entry for the next launch, and the report's estimate of
 * placement. Neither can fail the job; without memory they are left out. */
#pragma once

#include "mapping/graph.h"
#include "profile/placement.h"

typedef struct {
    tutti_flow *flows; /* the caller frees it */
    size_t count;
} tutti_traffic_summary;

/* Collective over `comm`, a copy of the world. Rank 0 gets the traffic, in bounded size. A rank with too many peers
 * keeps only the heaviest flows, less the bytes that all its other flows reach at most: uniform traffic loads the links
 * alike in any placement. Each message counts `extra_bytes` more. */
tutti_traffic_summary tutti_traffic_summary_gather(const tutti_context *world, MPI_Comm comm, double extra_bytes);

/* Collective. Saves the traffic in the cache, under the keys that the launcher gave. A message counts for its delay on
 * the uplinks too, so that ranks which exchange many short messages come to share a site. */
void tutti_traffic_summary_save(const tutti_context *world, MPI_Comm comm, double run_seconds);

/* Collective. Fills in tutti_report_traffic. */
void tutti_traffic_summary_report(const tutti_context *world, MPI_Comm comm);
