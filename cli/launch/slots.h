/* The hosts that `tutti place` may use, their slot counts, and the initial placement that it tries to improve. */
#pragma once

#include "launch/host_list.h"
#include "launch/recording.h"
#include "topology/layout.h"

typedef struct {
    tutti_layout layout; /* with one "rank" for each slot */
    int *host_of;        /* by rank: the recorded placement if it fits, and otherwise the hosts filled in order */
    bool is_as_recorded;
    tutti_error note; /* why the recorded placement is not used, if the recording names hosts */
} tutti_slots;

/* `host_list` may be null, and `slots_per_host` may be 0. If both are, each host has as many slots as it had ranks in
 * the recording. Free `slots` even after a failure. */
tutti_status tutti_slots_create(tutti_slots *slots, const tutti_cluster *cluster, const tutti_recording *recording,
                                const char *host_list, int slots_per_host, tutti_error *error);
void tutti_slots_free(tutti_slots *slots);
