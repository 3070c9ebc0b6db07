/* The simulated native MPI. It defines the PMPI functions that tutti and the program call, with Open MPI's handles. */
#pragma once

#include "collectives/call.h"
#include "simulator/scheduler.h"

#include <sys/queue.h>

/* What the members of a communicator share. */
typedef struct {
    int size;
    int world_ranks[SIM_MAX_RANKS];
    LIST_HEAD(, sim_meeting) meetings;

    /* Of choice_check.c, by the index of the program's call: */
    struct sim_choice *choices;
    int choice_count;
    size_t choice_capacity;
} sim_context;

constexpr int SIM_MAX_ATTRIBUTES = 4;

/* One rank's handle. */
typedef struct {
    sim_context *context;
    int rank;
    uint64_t call_count; /* of native collectives that all ranks join */
    int program_call_count;
    void *attributes[SIM_MAX_ATTRIBUTES];
    bool has_attribute[SIM_MAX_ATTRIBUTES];
} sim_comm;

typedef struct sim_request {
    TAILQ_ENTRY(sim_request) link; /* among the posted receives */
    double completion_time;        /* INFINITY while it is pending */
    bool is_persistent, is_freed;
    int *mpi_error; /* receives MPI_ERR_TRUNCATE; if it is nullptr, a truncation ends the job */

    /* Of a receive: */
    const sim_comm *comm;
    void *buffer;
    size_t bytes, received_bytes;
    int source, tag;

    /* Of a persistent collective: */
    tutti_call call;
    uint64_t meeting_key;
} sim_request;

/* datatypes.c */
size_t sim_type_get_size(MPI_Datatype type);
void sim_reduce(void *sums, const void *terms, size_t count, MPI_Datatype type, MPI_Op op);

/* communicators.c */
void sim_comms_create(void);
sim_comm *sim_comm_get(MPI_Comm handle);

/* Runs the delete callbacks of the communicator's attributes. */
void sim_comm_delete_attributes(MPI_Comm handle);

/* messages.c */
extern size_t sim_eager_bytes;
extern double sim_latency_seconds;
sim_request *sim_request_create(void);

/* Returns how many of `sent_bytes` fit into `capacity_bytes`, and reports a truncation as `receive` asks. */
size_t sim_request_truncate(const sim_request *receive, size_t sent_bytes, size_t capacity_bytes);

/* A blocking receive. Returns MPI_ERR_TRUNCATE if the message has more than `bytes`. */
int sim_receive(void *buffer, size_t bytes, int source, int tag, MPI_Comm comm);

/* collectives.c */

/* In a blocking Reduce or Gather with at most this size on each rank, only the root waits. */
constexpr size_t SIM_SHORT_BYTES = 1024;

/* Runs when all ranks of a communicator have joined, on what they passed, by rank. */
typedef void sim_meeting_action(void *const *arguments, int rank_count);

/* Joins the collective that has `key` on `comm`. All ranks must pass the same `signature`. The request completes after
 * `action` has run. */
void sim_meeting_join(sim_comm *comm, uint64_t key, int signature, sim_meeting_action *action, void *argument,
                      sim_request *request);

void sim_collective_start(sim_request *request);
