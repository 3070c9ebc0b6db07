/* Choosing the hosts for a job's ranks. */
#pragma once

#include "launch/job.h"
#include "launch/recording.h"
#include "topology/layout.h"

typedef struct {
    int *host_of;            /* by rank, as a host of the job's map; the caller's */
    const char *description; /* completes "The ranks are placed" */
} tutti_host_order;

/* Moves whole hosts: by rack, or for `traffic` if that is not null and gains clearly. Only hosts whose ranks have the
 * same programs, binding and GPUs exchange their ranks. Fails if just that keeps the racks apart. `layout` has the
 * ranks on the hosts in `order->host_of`. */
tutti_status tutti_order_hosts(const tutti_launch_job *job, const tutti_layout *layout, const tutti_recording *traffic,
                               tutti_host_order *order, tutti_error *error);

/* Moves single ranks, starting from `order`. Each host keeps its number of ranks. `layout` has the ranks on the hosts
 * in `layout_host_of`. */
tutti_status tutti_order_ranks(const tutti_layout *layout, const int *layout_host_of,
                               const tutti_traffic_graph *traffic, tutti_host_order *order, tutti_error *error);
