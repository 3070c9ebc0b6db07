/* The memory in which a rank shows its monitor where it is. The rank only stores to it, and never waits for the
 * monitor. The monitor may read while the rank writes, so it validates what it reads; a rank that hangs is read
 * exactly.
 */
#pragma once

#include "pmpi/function_traits.h"
#include "util/hash_table.h"

#include <stdatomic.h>
#include <stdint.h>

/* The address of the file that holds a tutti_rank_record; see pmpi/sidecar_client.h. */
#define TUTTI_RANK_RECORD_VARIABLE "TUTTI_MONITORED_RANK"

constexpr int TUTTI_RECORDED_THREADS = 64;
constexpr int TUTTI_RECORDED_COMMS = 513; /* MPI_COMM_WORLD is the last */
constexpr int TUTTI_RECORDED_REQUEST_BITS = 10;
constexpr int TUTTI_MAX_AWAITED_REQUESTS = 8;
constexpr int TUTTI_COLLECTIVE_HISTORY = 4;
constexpr int TUTTI_MAX_ENDPOINT_ADDRESSES = 8;

constexpr uint64_t TUTTI_UNKNOWN_COMM_ID = 0;
constexpr uint64_t TUTTI_WORLD_COMM_ID = 1;

typedef struct {
    uint64_t return_address;
    uint64_t comm_id;
    uint64_t collective_number;    /* counts from 1 on each communicator; 0 if the call is not counted */
    int destination, source, root; /* ranks of the communicator, MPI's wildcards, or TUTTI_NO_RANK */
    int send_tag, receive_tag;
    tutti_mpi_function function;
    bool has_comm;
} tutti_call_record;

typedef struct {
    tutti_mpi_function function;
    int root;
} tutti_collective_record;

/* No rank lists a communicator's members. They are the ranks that have a record with its id. */
typedef struct {
    uint64_t id; /* equal on all members */
    uint64_t collective_count;
    tutti_collective_record history[TUTTI_COLLECTIVE_HISTORY]; /* indexed by collective_number, modulo the length */
    int rank, rank_count;
    tutti_mpi_function constructor;
} tutti_comm_record;

/* The call that created a request. */
typedef struct {
    uint64_t handle;
    tutti_call_record call;
} tutti_request_record;

typedef struct {
    alignas(64) _Atomic uint64_t progress_count; /* of entries and returns, except those of failed tests */
    uint64_t failed_test_count;
    tutti_call_record call; /* the current or the last */
    bool is_in_call;
    atomic_bool is_claimed;

    /* The non-null requests of a wait or a test. A count above the array's length means that there are more. */
    int request_count;
    uint64_t requests[TUTTI_MAX_AWAITED_REQUESTS];

    uint64_t python_thread_state; /* the address of this thread's PyThreadState, or 0 */
} tutti_thread_record;

/* Where rank 0's monitor listens. */
typedef struct {
    uint64_t job_id; /* names the Unix socket; its low half is rank 0's pid; 0 if there is no listener */
    uint64_t secret[2];
    uint32_t addresses[TUTTI_MAX_ENDPOINT_ADDRESSES]; /* IPv4, in network byte order; unused entries are 0 */
    uint16_t port;                                    /* in network byte order */
} tutti_monitor_endpoint;

typedef enum {
    TUTTI_PHASE_STARTING,
    TUTTI_PHASE_RUNNING,
    TUTTI_PHASE_FINALIZING,
    TUTTI_PHASE_FINISHED
} tutti_rank_phase;

/* The values of MPI_ANY_SOURCE, MPI_PROC_NULL and MPI_ANY_TAG, which depend on the ABI. */
typedef struct {
    int any_source, null_rank, any_tag;
} tutti_wildcards;

typedef struct {
    _Atomic int pid; /* claimed by the first process that finishes MPI_Init */
    _Atomic tutti_rank_phase phase;
    tutti_monitor_endpoint endpoint;
    tutti_wildcards wildcards;
    uint64_t finalize_return_address;
    uint64_t python_version, python_code_type; /* Py_Version and &PyCode_Type, or 0 */

    tutti_thread_record threads[TUTTI_RECORDED_THREADS]; /* all further threads share the last */
    tutti_comm_record comms[TUTTI_RECORDED_COMMS];
    tutti_request_record requests[1 << TUTTI_RECORDED_REQUEST_BITS];
} tutti_rank_record;

/* A later request with the same index replaces an earlier one, whose peer is then unknown. */
static inline size_t tutti_request_record_get_index(uint64_t handle)
{
    return tutti_hash_fibonacci(handle) >> (64 - TUTTI_RECORDED_REQUEST_BITS);
}
