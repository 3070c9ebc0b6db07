/* The lower bound that the certificate and the search share. */
#pragma once

#include "algorithms/optimal_broadcast/model.h"

/* The state of an unfinished broadcast. */
typedef struct {
    int waiting_count, send_count;
    const double *cost; /* of each waiting host, ascending */
    const double *end;  /* of each send that an informed host could still finish before the deadline, ascending */
    double latency;
} tutti_partial_broadcast;

/* Returns the deadline for the last send of a schedule that is to finish before `time`. */
static inline double tutti_model_get_deadline(const tutti_node_model *model, double time)
{
    return (time - model->latency) * (1 - 1e-9);
}

/* Returns false if the sends to all waiting hosts cannot end before `deadline`.
 * `scratch` has 2 * waiting_count entries. */
bool tutti_model_can_meet_deadline(const tutti_partial_broadcast *broadcast, double deadline, double *scratch);
