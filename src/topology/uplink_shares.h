/* The layout of a group that shares its uplinks with the rest of its job.
 *
 * Programs split their ranks into rows or columns, which all make the same call at once. A group therefore plans with
 * the share of each switch's uplink that it has of the job's hosts below that switch. That needs no knowledge of the
 * other groups. Hosts' links are not divided: groups on the same hosts slow them and the uplinks alike, which changes
 * no plan. A group that is alone after all underestimates an uplink by no more than the fabric's oversubscription. */
#pragma once

#include "topology/layout.h"

/* Like tutti_layout_create. `job` must have only the job's hosts. */
tutti_status tutti_layout_create_with_shared_uplinks(tutti_layout *layout, const tutti_cluster *job,
                                                     const int *vertex_of_rank, int rank_count, tutti_error *error);
