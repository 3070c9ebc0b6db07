/* pending [NAME...]
 * MPI's guarantees for non-blocking and persistent calls, and tutti's additional ones. */
#include "collectives/signatures.h"
#include "mpi/scenario.h"

#include <dirent.h>
#include <unistd.h>

#ifdef TUTTI_HAS_BCAST_INIT
#define ALLREDUCE_INIT MPI_Allreduce_init
#else
#define ALLREDUCE_INIT MPIX_Allreduce_init
#endif

constexpr int LENGTH = 300000;

static volatile int buffers[2][LENGTH];

static int *fill_buffer(int index, int value)
{
    for (int i = 0; i < LENGTH; i++) buffers[index][i] = value;
    return (int *)buffers[index];
}

/* Rank 0 blocks in a receive that completes only after the collective has completed on rank 1. */
static void progress_in_other_calls(void)
{
    MPI_Request request;
    MPI_Iallreduce(MPI_IN_PLACE, fill_buffer(0, 1), LENGTH, MPI_INT, MPI_SUM, WORLD, &request);
    if (rank == 0) MPI_Recv(nullptr, 0, MPI_INT, 1, 0, WORLD, MPI_STATUS_IGNORE);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    if (rank == 1) MPI_Send(nullptr, 0, MPI_INT, 0, 0, WORLD);
    CHECK(buffers[0][0] == rank_count && buffers[0][LENGTH - 1] == rank_count);
}

/* Each rank starts its call only after the previous rank has, on a communicator whose creation tutti did not
 * intercept. */
static void starting_never_waits(void)
{
    MPI_Comm comm;
    MPI_Request request;
    PMPI_Comm_dup(WORLD, &comm);
    if (rank) MPI_Recv(nullptr, 0, MPI_INT, rank - 1, 0, WORLD, MPI_STATUS_IGNORE);
    MPI_Iallreduce(MPI_IN_PLACE, fill_buffer(0, 1), LENGTH, MPI_INT, MPI_SUM, comm, &request);
    if (rank + 1 < rank_count) MPI_Send(nullptr, 0, MPI_INT, rank + 1, 0, WORLD);

    MPI_Comm_free(&comm);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    CHECK(buffers[0][0] == rank_count);
}

static void persistent_starts_in_any_order(void)
{
    MPI_Request requests[2];
    MPI_Status statuses[2];
    for (int i = 0; i < 2; i++)
        ALLREDUCE_INIT(MPI_IN_PLACE, (int *)buffers[i], LENGTH, MPI_INT, MPI_SUM, WORLD, MPI_INFO_NULL, &requests[i]);

    for (int round = 0; round < 4; round++) {
        fill_buffer(0, round);
        fill_buffer(1, 100 + round);
        for (int i = 0; i < 2; i++) MPI_Start(&requests[(rank + round + i) % 2]);
        MPI_Waitall(2, requests, statuses);
        CHECK(buffers[0][LENGTH - 1] == rank_count * round && buffers[1][LENGTH - 1] == rank_count * (100 + round));
    }

    for (int i = 0; i < 2; i++) MPI_Request_free(&requests[i]);
}

/* On ranks other than the root, each of these calls needs a buffer for the whole vector. */
static void memory_of_many_pending_calls(void)
{
    enum { CALL_COUNT = 200 };
    static MPI_Request requests[CALL_COUNT];
    static MPI_Status statuses[CALL_COUNT];

    bool is_root = rank == 0;
    int *results = is_root ? malloc(sizeof(int) * CALL_COUNT * LENGTH) : nullptr;
    int *terms = fill_buffer(0, 1);
    long initial_kib = get_peak_kib();

    for (size_t i = 0; i < CALL_COUNT; i++)
        MPI_Ireduce(terms, is_root ? results + i * LENGTH : nullptr, LENGTH, MPI_INT, MPI_SUM, 0, WORLD, &requests[i]);
    MPI_Waitall(CALL_COUNT, requests, statuses);
    for (size_t i = 0; is_root && i < CALL_COUNT; i++) CHECK(results[i * LENGTH] == rank_count);
    if (rank == 1) printf("peak memory grew by %ld KiB\n", get_peak_kib() - initial_kib);

    free(results);
}

/* Returns the voluntary context switches of tutti's progress thread, or -1 if there is no such thread. */
static long count_thread_sleeps(void)
{
    long sleep_count = -1;
    DIR *threads = opendir("/proc/self/task");
    for (struct dirent *entry; threads && (entry = readdir(threads));) {
        char path[300], text[4096] = "";
        snprintf(path, sizeof path, "/proc/self/task/%s/status", entry->d_name);
        FILE *status = fopen(path, "re");
        if (!status) continue;
        const char *count =
            fread(text, 1, sizeof text - 1, status) ? strstr(text, "\nvoluntary_ctxt_switches:") : nullptr;
        if (count && strstr(text, "tutti-progress")) sleep_count = strtol(strchr(count, ':') + 1, nullptr, 10);
        fclose(status);
    }

    if (threads) closedir(threads);
    return sleep_count;
}

/* The result arrives without any MPI call, and the progress thread then sleeps. */
static void thread_progresses_then_sleeps(void)
{
    MPI_Request request;
    MPI_Iallreduce(fill_buffer(1, 1), fill_buffer(0, 0), LENGTH, MPI_INT, MPI_SUM, WORLD, &request);
    while (buffers[0][0] != rank_count || buffers[0][LENGTH - 1] != rank_count) usleep(1000);
    MPI_Wait(&request, MPI_STATUS_IGNORE);

    long previous_count = -2;
    long sleep_count = count_thread_sleeps();
    while (sleep_count != previous_count) {
        usleep(100000);
        previous_count = sleep_count;
        sleep_count = count_thread_sleeps();
    }
    CHECK(count_thread_sleeps() >= 0);
}

int main(int argc, char **argv)
{
    static const scenario scenarios[] = {
        SCENARIO(progress_in_other_calls), SCENARIO(starting_never_waits), SCENARIO(persistent_starts_in_any_order),
        SCENARIO(memory_of_many_pending_calls), SCENARIO(thread_progresses_then_sleeps)};
    return run_scenarios(scenarios, TUTTI_COUNT(scenarios), argc, argv);
}
