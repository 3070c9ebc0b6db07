/* Running one rank's ends of the flows of a round. */
#pragma once

#include "topology/inference/inference.h"

#include <mpi.h>

/* The flows' tags are below this. MPI guarantees tags up to 32767. */
constexpr int TUTTI_FLOW_TAG_LIMIT = 32767;

typedef struct {
    int rank, peer; /* in the communicator of the measurement */
    int tag, bytes;
    bool is_initiator; /* sends first, and times the round trips */
    bool is_one_way;   /* the other end answers with a single byte */
} tutti_flow_end;

typedef struct tutti_flow_state tutti_flow_state;

typedef struct {
    MPI_Comm comm;
    int end_count;
    tutti_flow_state *flows;
    MPI_Request *receives, *sends;
    MPI_Status *statuses;
    int *completed_indices;
    char *send_buffer; /* followed by the receive buffers */
} tutti_flow_runner;

/* Allocates all that running `ends` needs, and returns false if that fails. `ends` and `samples` must outlive the
 * runner. An initiator measures all fields of its sample but rate[0], which the other end measures. */
bool tutti_flow_runner_create(tutti_flow_runner *runner, MPI_Comm comm, const tutti_flow_end *ends,
                              tutti_sample *samples, int end_count);

/* Also accepts a zeroed runner, and one whose creation has failed. */
void tutti_flow_runner_free(tutti_flow_runner *runner);

/* The peers must make the same call to each of the following. */

/* Exchanges one byte on each flow, so that MPI opens its connections. */
void tutti_flow_runner_connect(tutti_flow_runner *runner);

/* These run the flows as tutti_round describes. */
void tutti_flow_runner_run_concurrently(tutti_flow_runner *runner, double seconds);
void tutti_flow_runner_run_sequentially(tutti_flow_runner *runner);
