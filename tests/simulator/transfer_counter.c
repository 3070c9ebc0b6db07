/* transfer_counter MODULE RANK_COUNT [MAX_BYTES]
 * Runs collectives on one simulated host with two sockets, and prints counts, not times:
 *
 *   copies  the bytes copied into and out of shared memory, over the bytes of one rank's largest buffer
 *   lines   the cache lines of data packets that change owner on the critical path. A line counts once when its writer
 *           takes it and once when a reader does, and a rank takes one line at a time.
 *
 * Fails if a short Barrier, Bcast or Allreduce needs more than 2 ceil(log2 N) lines, or if a longer Bcast is written
 * more than once for each cache. */
#include "simulator/transfer_counter.h"

#include "simulator/native_mpi.h"
#include "simulator/rank_loader.h"
#include "transport/channel.h"

#include <stdio.h>
#include <stdlib.h>

/* A packet that has been sent and not yet read. */
typedef struct sent_packet {
    struct sent_packet *next;
    int phase;
    size_t path_lines; /* its sender's, once it was sent */
} sent_packet;

/* Each line takes simulated time, so that packets arrive in about the order of their counts. A long packet's time is
 * capped, which keeps the waits for space in a ring below tutti's timeout. */
constexpr double LINE_SECONDS = 10e-6;
constexpr size_t MAX_TIMED_LINES = 4;

static sim_counted_program *programs[SIM_MAX_RANKS];
static size_t max_call_bytes = SIZE_MAX;

static sent_packet *sent_packets[SIM_MAX_RANKS][SIM_MAX_RANKS]; /* by sender and receiver, the oldest first */
static size_t path_lines[SIM_MAX_RANKS];                        /* on the longest path to each rank's latest event */
static size_t copied_bytes;
static bool has_exceeded_limit;

/* Returns the lines of a packet with `bytes` of data, apart from that of its header. */
static size_t count_data_lines(size_t bytes)
{
    size_t end = TUTTI_RECORD_OFFSET + tutti_packet_get_data_offset(bytes) + bytes;
    return howmany(end, TUTTI_CACHE_LINE_BYTES) - 1;
}

static void take_lines(size_t line_count)
{
    path_lines[sim_rank] += line_count;
    sim_compute(LINE_SECONDS * (double)MIN(line_count, MAX_TIMED_LINES));
}

void sim_count_write(size_t bytes)
{
    copied_bytes += bytes;
    take_lines(count_data_lines(bytes));
}

void sim_count_send(int receiver, int phase)
{
    sent_packet **link = &sent_packets[sim_rank][receiver];
    while (*link) link = &(*link)->next;
    *link = sim_allocate(1, sizeof **link);
    **link = (sent_packet){.phase = phase, .path_lines = path_lines[sim_rank] + 1};
    take_lines(1);
}

void sim_count_read(int sender, int phase, size_t bytes)
{
    sent_packet **link = &sent_packets[sender][sim_rank];
    while (*link && (*link)->phase != phase) link = &(*link)->next;
    sent_packet *packet = *link;
    if (!packet) sim_fail("rank %d has sent no packet in phase %d", sender, phase);

    copied_bytes += bytes;
    path_lines[sim_rank] = MAX(path_lines[sim_rank], packet->path_lines);
    *link = packet->next;
    free(packet);
    take_lines(1 + count_data_lines(bytes));
}

static bool is_within_limits(tutti_collective collective, size_t bytes, size_t line_count)
{
    bool is_short = count_data_lines(bytes) == 0;
    bool has_line_limit = collective == TUTTI_BARRIER || collective == TUTTI_BCAST || collective == TUTTI_ALLREDUCE;
    size_t level_count = 32 - __builtin_clz(sim_rank_count - 1);
    if (is_short && has_line_limit) return line_count <= 2 * level_count;
    if (collective != TUTTI_BCAST) return true;

    size_t max_copy_count = sim_rank_count + howmany(sim_rank_count, SIM_RANKS_PER_CACHE);
    return copied_bytes / bytes <= max_copy_count;
}

void sim_count_finish_call(tutti_collective collective, size_t bytes, const char *algorithm_name)
{
    size_t line_count = 0;
    for (int rank = 0; rank < sim_rank_count; rank++) {
        line_count = MAX(line_count, path_lines[rank]);
        path_lines[rank] = 0;
    }

    bool is_passed = is_within_limits(collective, bytes, line_count);
    printf("%-20s %5d %8zu %-16s %11zu %7.1f %7zu%s\n", tutti_collectives[collective].name, sim_rank_count, bytes,
           algorithm_name, copied_bytes, (double)copied_bytes / (double)bytes, line_count, is_passed ? "" : "  FAILED");
    fflush(stdout);
    if (!is_passed) has_exceeded_limit = true;
    copied_bytes = 0;
}

static void run_rank(void)
{
    programs[sim_rank](max_call_bytes);
}

int main(int argc, char **argv)
{
    sim_rank_count = argc == 3 || argc == 4 ? (int)strtol(argv[2], nullptr, 10) : 0;
    if (sim_rank_count < 2 || sim_rank_count > SIM_MAX_RANKS) {
        fprintf(stderr, "usage: transfer_counter MODULE RANK_COUNT [MAX_BYTES], with 2 to %d ranks\n", SIM_MAX_RANKS);
        return 2;
    }
    if (argc == 4) max_call_bytes = strtoull(argv[3], nullptr, 10);

    setenv("TUTTI_TRIALS", "no", true);
    setenv("TUTTI_DEVICE_MEMORY", "no", true);
    setenv("XDG_CACHE_HOME", "/dev/null", true);
    sim_eager_bytes = 64 << 10;
    sim_latency_seconds = 2e-6;
    for (int rank = 0; rank < sim_rank_count; rank++)
        programs[rank] = (sim_counted_program *)sim_load_symbol(argv[1], "sim_run_counted_program");

    puts("collective           ranks    bytes algorithm        bytes copied copies   lines");
    sim_comms_create();
    sim_run_ranks(run_rank);
    return has_exceeded_limit ? EXIT_FAILURE : EXIT_SUCCESS;
}
