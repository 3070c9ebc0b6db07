/* stress SEED CALL_COUNT MAX_BYTES [THREAD_COUNT]
 * A plain MPI program that makes seeded random collective calls in all three forms, on communicators that it keeps
 * replacing, with point-to-point traffic and late ranks. At times hundreds of calls are pending, and each rank chooses
 * its own order and functions to complete them.
 *   STRESS_BLOCKING      All calls are blocking.
 *   STRESS_TAKEN         tutti handles every call that it can, so calls that native MPIs mishandle are allowed.
 *   STRESS_WRONG_CLOCKS  Each rank's clock runs at a different speed. */
#include "mpi/random_call.h"
#include "util/base.h"
#include "util/random.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

constexpr int COMM_COUNT = 3;
constexpr int MAX_PENDING = 320;
constexpr int CALLS_PER_COMMUNICATOR = 100;
constexpr int CALLS_PER_ROUND = 500;
constexpr int BURST_CALLS = 300;

/* One thread's state. A persistent call is started twice: when it is created, and again at the end of the round. */
typedef struct {
    tutti_random shared_random; /* the same on all ranks */
    tutti_random local_random;
    MPI_Comm comms[COMM_COUNT];
    pthread_t thread;

    int pending_count;
    call *pending_calls[MAX_PENDING];
    MPI_Request requests[MAX_PENDING + 1];
    bool is_restart[MAX_PENDING];

    int persistent_count;
    call *persistent_calls[CALLS_PER_ROUND];
    MPI_Request persistent_requests[CALLS_PER_ROUND];
} worker;

static int call_count, max_bytes;
static atomic_int clock_speed = 1;

/* Interposes the C library's function. A faster clock also has a large offset. */
int clock_gettime(clockid_t clock, struct timespec *time) // NOLINT(readability-inconsistent-declaration-parameter-name)
{
    enum { BILLION = 1000000000 };
    int failed = (int)syscall(SYS_clock_gettime, clock, time);
    int speed = clock_speed;
    if (failed || clock != CLOCK_MONOTONIC) return failed;

    long nanoseconds = time->tv_nsec * speed;
    *time = (struct timespec){time->tv_sec * speed + nanoseconds / BILLION, nanoseconds % BILLION};
    return 0;
}

static void add_pending(worker *state, call *created, MPI_Request request, bool is_restart)
{
    state->pending_calls[state->pending_count] = created;
    state->is_restart[state->pending_count] = is_restart;
    state->requests[state->pending_count++] = request;
}

/* Checks a completed call, and sets its entry in `pending_calls` to null. */
static void finish_call(worker *state, int index)
{
    call *completed = state->pending_calls[index];
    call_check(completed);
    if (state->is_restart[index]) MPI_Request_free(&state->requests[index]);
    if (state->is_restart[index] || !call_is_persistent(completed)) call_free(completed);
    state->pending_calls[index] = nullptr;
}

/* Completes some of the pending calls, perhaps none. The array also holds a receive that nothing matches. */
static void complete_some(worker *state)
{
    int count = 1, is_complete = true;
    int indices[MAX_PENDING + 1] = {tutti_random_below(&state->local_random, state->pending_count)};
    MPI_Status statuses[MAX_PENDING + 1];
    MPI_Request *request = &state->requests[indices[0]];
    MPI_Request *unmatched = &state->requests[state->pending_count];

    MPI_Irecv(nullptr, 0, MPI_BYTE, 0, 0, MPI_COMM_SELF, unmatched);
    switch (tutti_random_below(&state->local_random, 7)) {
    case 0: MPI_Wait(request, statuses); break;
    case 1: MPI_Test(request, &is_complete, statuses); break;
    case 2:
        MPI_Request_get_status(*request, &is_complete, statuses);
        if (is_complete) MPI_Wait(request, statuses);
        break;
    case 3: MPI_Waitany(state->pending_count + 1, state->requests, indices, statuses); break;
    case 4: MPI_Testany(state->pending_count + 1, state->requests, indices, &is_complete, statuses); break;
    case 5: MPI_Waitsome(state->pending_count + 1, state->requests, &count, indices, statuses); break;
    default: MPI_Testsome(state->pending_count + 1, state->requests, &count, indices, statuses);
    }
    MPI_Cancel(unmatched);
    MPI_Wait(unmatched, statuses);
    for (int i = 0; is_complete && i < count; i++) finish_call(state, indices[i]);

    int previous_count = state->pending_count;
    state->pending_count = 0;
    for (int i = 0; i < previous_count; i++)
        if (state->pending_calls[i])
            add_pending(state, state->pending_calls[i], state->requests[i], state->is_restart[i]);
}

static void complete_all(worker *state)
{
    MPI_Status statuses[MAX_PENDING];
    MPI_Waitall(state->pending_count, state->requests, statuses);
    for (int i = 0; i < state->pending_count; i++) finish_call(state, i);
    state->pending_count = 0;
}

static void make_call(worker *state, MPI_Comm comm, uint64_t seed, call_form form)
{
    MPI_Request request;
    bool is_handled = getenv("STRESS_TAKEN") && comm != state->comms[COMM_COUNT - 1];
    call *created = call_create(comm, seed, max_bytes, form, is_handled, &request);

    if (form == BLOCKING) {
        call_check(created);
        call_free(created);
        return;
    }

    if (call_is_persistent(created)) {
        MPI_Start(&request);
        state->persistent_calls[state->persistent_count] = created;
        state->persistent_requests[state->persistent_count++] = request;
    }

    add_pending(state, created, request, false);
}

/* A wildcard receive is pending during the call, and must match only the program's own message. The rank then blocks
 * in point-to-point calls, while its peers may be waiting for its collectives. */
static void call_with_point_to_point(worker *state, MPI_Comm comm, uint64_t seed, call_form form)
{
    int rank, rank_count;
    MPI_Comm_rank(comm, &rank);
    MPI_Comm_size(comm, &rank_count);

    uint64_t received = 0;
    MPI_Request wildcard_request;
    if (rank_count == 1) return; /* MPICH 4.0's native collectives would lose their messages to that receive */

    MPI_Irecv(&received, 1, MPI_UINT64_T, MPI_ANY_SOURCE, MPI_ANY_TAG, comm, &wildcard_request);
    make_call(state, comm, seed, form);
    if (rank % 2) complete_all(state);
    MPI_Ssend(&seed, 1, MPI_UINT64_T, (rank + 1) % rank_count, 0, comm);
    MPI_Wait(&wildcard_request, MPI_STATUS_IGNORE);
    if (received != seed) MPI_Abort(MPI_COMM_WORLD, 2);
}

static void call_in_any_order(worker *state, uint64_t seed)
{
    int order[COMM_COUNT];
    tutti_random_permutation(&state->local_random, order, COMM_COUNT);
    for (int i = 0; i < COMM_COUNT; i++) make_call(state, state->comms[order[i]], seed + order[i], NONBLOCKING);
}

static bool has_native_calls(const worker *state)
{
    for (int i = 0; i < state->pending_count; i++)
        if (!call_is_handled(state->pending_calls[i])) return true;
    return false;
}

/* Frees the old communicators while tutti's calls on them are pending; Open MPI's native calls would crash. tutti
 * intercepts the creation of the first new one, but not of the second. */
static void renew_communicators(worker *state)
{
    int rank;
    MPI_Comm_rank(state->comms[0], &rank);
    while (has_native_calls(state)) complete_some(state);

    for (int i = 1; i < COMM_COUNT; i++) {
        tutti_random draw = {tutti_random_next(&state->shared_random) + rank};
        MPI_Comm *comm = &state->comms[i];
        if (*comm != MPI_COMM_NULL) MPI_Comm_free(comm);
        (i == 1 ? MPI_Comm_split : PMPI_Comm_split)(state->comms[0], !tutti_random_below(&draw, 4),
                                                    tutti_random_below(&draw, 100), comm);
    }
}

static void end_round(worker *state)
{
    complete_all(state);
    for (int first = 0; first < state->persistent_count; first += MAX_PENDING) {
        int count = MIN(state->persistent_count - first, MAX_PENDING);
        MPI_Startall(count, state->persistent_requests + first);
        for (int i = first; i < first + count; i++)
            add_pending(state, state->persistent_calls[i], state->persistent_requests[i], true);
        while (state->pending_count) complete_some(state);
    }

    state->persistent_count = 0;
}

static void *make_calls(void *argument)
{
    worker *state = argument;
    bool is_blocking = getenv("STRESS_BLOCKING");
    for (int i = 0; i < call_count; i++) {
        if (i % CALLS_PER_COMMUNICATOR == 0) renew_communicators(state);
        bool is_burst = i % CALLS_PER_ROUND >= CALLS_PER_ROUND - BURST_CALLS && !is_blocking;
        MPI_Comm comm = state->comms[tutti_random_below(&state->shared_random, COMM_COUNT)];
        uint64_t seed = tutti_random_next(&state->shared_random);
        int draw = tutti_random_below(&state->shared_random, 16);
        call_form form = draw < 14 ? NONBLOCKING : PERSISTENT;
        if (is_blocking || draw < (is_burst ? 1 : 8)) form = BLOCKING;
        if (!tutti_random_below(&state->local_random, 200)) usleep(2000);
        int variation = is_burst ? -1 : tutti_random_below(&state->shared_random, 16);
        if (variation == 0 && !is_blocking)
            call_in_any_order(state, seed);
        else if (variation == 1 || variation == 2)
            call_with_point_to_point(state, comm, seed, form);
        else
            make_call(state, comm, seed, form);
        while (state->pending_count >
               (is_burst ? MAX_PENDING - COMM_COUNT : tutti_random_below(&state->local_random, 8)))
            complete_some(state);
        if ((i + 1) % CALLS_PER_ROUND == 0 || i + 1 == call_count) end_round(state);
    }
    return nullptr;
}

int main(int argc, char **argv)
{
    if (argc < 4) return 2;

    int thread_count = argc > 4 ? (int)strtol(argv[4], nullptr, 10) : 1;
    int provided;
    int rank;

    call_count = (int)strtol(argv[2], nullptr, 10);
    max_bytes = (int)strtol(argv[3], nullptr, 10);
    MPI_Init_thread(&argc, &argv, thread_count > 1 ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE, &provided);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    if (getenv("STRESS_WRONG_CLOCKS")) clock_speed = 1 + rank % 3;

    worker *workers = calloc(thread_count, sizeof *workers);
    for (int i = 0; i < thread_count; i++) {
        uint64_t seed = strtoull(argv[1], nullptr, 10) * 100 + i;
        workers[i] =
            (worker){{seed}, {seed * 1000 + rank + 1}, .comms = {MPI_COMM_WORLD, MPI_COMM_NULL, MPI_COMM_NULL}};
        if (i) MPI_Comm_dup(MPI_COMM_WORLD, workers[i].comms);
    }

    for (int i = 1; i < thread_count; i++) pthread_create(&workers[i].thread, nullptr, make_calls, &workers[i]);
    make_calls(workers);
    for (int i = 1; i < thread_count; i++) pthread_join(workers[i].thread, nullptr);

    free(workers);
    MPI_Finalize();
    if (!rank) printf("%d calls right\n", call_count * thread_count);
    return 0;
}
