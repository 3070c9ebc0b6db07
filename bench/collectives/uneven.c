/* Usage: uneven MEAN_BYTES...
 * Times Alltoallv and Gatherv with counts that change in every call, a quarter of the ranks idle and, in half of the
 * cases, one rank late. Run it under `tutti run`: calls alternate between the native MPI and tutti. Prints the mean
 * milliseconds from the first entry to the last exit, so all ranks must share one machine's clock. */
#include "util/random.h"

#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

constexpr int MAX_RANKS = 64;
constexpr int WARM_UP_COUNT = 2;
constexpr int DELAY_MICROSECONDS = 20000;

typedef struct {
    int mean_bytes;
    bool is_gatherv, has_late_rank;
    char *send_buffer, *receive_buffer;
} bench_case;

static int rank, rank_count;

static double get_monotonic_seconds(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

static bool is_idle(int call, int peer)
{
    return (peer + call) % 4 == 0;
}

/* Rank 0, the root of the Gatherv, receives even when it is idle. */
static int get_block_bytes(int mean_bytes, int call, int sender, int receiver)
{
    if (is_idle(call, sender) || (receiver != 0 && is_idle(call, receiver))) return 0;

    tutti_random random = {(call * rank_count + sender) * rank_count + receiver};
    return tutti_random_below(&random, 2 * mean_bytes);
}

static double measure_milliseconds(const bench_case *bench, int call, bool uses_tutti)
{
    int send_counts[MAX_RANKS] = {}, receive_counts[MAX_RANKS], displacements[MAX_RANKS];
    for (int peer = 0; peer < rank_count; peer++) {
        send_counts[peer] = get_block_bytes(bench->mean_bytes, call, rank, peer);
        receive_counts[peer] = get_block_bytes(bench->mean_bytes, call, peer, rank);
        displacements[peer] = 2 * bench->mean_bytes * peer;
    }
    auto gatherv = uses_tutti ? MPI_Gatherv : PMPI_Gatherv;
    auto alltoallv = uses_tutti ? MPI_Alltoallv : PMPI_Alltoallv;

    PMPI_Barrier(MPI_COMM_WORLD);
    double start = get_monotonic_seconds();
    if (bench->has_late_rank && rank == 1 + call % (rank_count - 1)) usleep(DELAY_MICROSECONDS);
    if (bench->is_gatherv)
        gatherv(bench->send_buffer, send_counts[0], MPI_BYTE, bench->receive_buffer, receive_counts, displacements,
                MPI_BYTE, 0, MPI_COMM_WORLD);
    else
        alltoallv(bench->send_buffer, send_counts, displacements, MPI_BYTE, bench->receive_buffer, receive_counts,
                  displacements, MPI_BYTE, MPI_COMM_WORLD);

    /* The maximum of the negated starts is the first entry. */
    double extremes[2] = {-start, get_monotonic_seconds()};
    PMPI_Allreduce(MPI_IN_PLACE, extremes, 2, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
    return 1e3 * (extremes[0] + extremes[1]);
}

static void run_case(const bench_case *bench)
{
    int call_count = bench->has_late_rank || bench->mean_bytes > 1024 ? 6 : 100;
    double native_mean = 0, tutti_mean = 0;
    for (int call = 0; call < WARM_UP_COUNT + call_count; call++) {
        double native_time = measure_milliseconds(bench, call, false);
        double tutti_time = measure_milliseconds(bench, call, true);
        if (call < WARM_UP_COUNT) continue;

        native_mean += native_time / call_count;
        tutti_mean += tutti_time / call_count;
    }

    if (rank == 0)
        printf("%-9s %6d bytes, %-7s native %7.2f tutti %7.2f\n", bench->is_gatherv ? "gatherv" : "alltoallv",
               bench->mean_bytes, bench->has_late_rank ? "late:" : "prompt:", native_mean, tutti_mean);
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &rank_count);
    if (rank_count < 2 || rank_count > MAX_RANKS) return MPI_Finalize();

    for (int i = 1; i < argc; i++) {
        bench_case bench = {.mean_bytes = (int)strtol(argv[i], nullptr, 10)};
        bench.send_buffer = calloc(rank_count, 2 * (size_t)bench.mean_bytes);
        bench.receive_buffer = calloc(rank_count, 2 * (size_t)bench.mean_bytes);
        for (int variant = 0; variant < 4; variant++) {
            bench.is_gatherv = variant / 2;
            bench.has_late_rank = variant % 2;
            run_case(&bench);
        }
        free(bench.send_buffer);
        free(bench.receive_buffer);
    }
    return MPI_Finalize();
}
