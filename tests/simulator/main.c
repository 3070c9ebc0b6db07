/* simulator MODULE FIRST_SEED JOB_COUNT
 * Runs one job for each seed, in a process of its own. The seed decides the number of ranks, the cluster, the settings,
 * the program, the kinds of memory and every interleaving, so a job that fails does so again with its seed. */
#include "simulator/native_mpi.h"
#include "simulator/program.h"
#include "simulator/rank_loader.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

constexpr int MAX_RANK_COUNT = 256;

/* A job has about so many calls on all its ranks together, and at least MIN_CALL_COUNT on each. */
constexpr int RANK_CALL_COUNT = 12000;
constexpr int MIN_CALL_COUNT = 60;

static sim_program *programs[MAX_RANK_COUNT];
static uint64_t job_seed;
static bool has_gpu;

static int draw_below(int bound)
{
    return tutti_random_below(&sim_random, bound);
}

static int get_call_count(void)
{
    return MAX(RANK_CALL_COUNT / sim_rank_count, MIN_CALL_COUNT);
}

/* Racks of hosts, with the ranks in blocks or scattered. */
static void draw_cluster(void)
{
    int host_count = 1 + draw_below(draw_below(2) ? sim_rank_count : MIN(sim_rank_count, 4));
    bool has_late_sums = sim_job_has_late_sums(job_seed, sim_rank_count);
    if (has_late_sums) host_count = MAX(host_count, MIN(sim_rank_count, 4));
    int rack_count = 1 + draw_below(MIN(host_count, 4));
    int file = memfd_create("cluster", MFD_CLOEXEC);
    for (int rack = 0; rack < rack_count; rack++)
        dprintf(file, "SwitchName=s%d Nodes=n[%d-%d] Rate=%dGbit\n", rack, rack * host_count / rack_count,
                (rack + 1) * host_count / rack_count - 1, 1 + draw_below(40));
    const char *buffer = draw_below(3) ? "" : " Buffer=16KiB";
    if (!has_late_sums)
        dprintf(file, "NodeName=n[0-%d] Rate=%dGbit%s\n", host_count - 1, 1 + draw_below(20), buffer);
    else /* start-ups are so cheap that the hosts of a long sum look for a late one */
        dprintf(file, "NodeName=n[0-%d] Rate=500Mbit Latency=2us Overhead=0.2us%s\n", host_count - 1, buffer);
    setenv("TUTTI_CLUSTER", sim_get_descriptor_path(file).text, true);

    char hosts[MAX_RANK_COUNT * sizeof ",n255"];
    bool is_scattered = draw_below(2);
    for (int rank = 0, length = 0; rank < sim_rank_count; rank++) {
        int host = is_scattered ? draw_below(host_count) : rank * host_count / sim_rank_count;
        length += snprintf(hosts + length, sizeof hosts - length, rank ? ",n%d" : "n%d", host);
    }
    setenv("TUTTI_HOSTS", hosts, true);
}

static void run_rank(void)
{
    programs[sim_rank](job_seed, get_call_count(), has_gpu);
}

static void run_job(const char *module)
{
    draw_cluster();
    setenv("TUTTI_TRIALS", draw_below(3) ? "yes" : "always", true);
    has_gpu = draw_below(4) == 0;
    setenv("TUTTI_DEVICE_MEMORY", has_gpu ? "detect" : "no", true);
    setenv("XDG_CACHE_HOME", "/dev/null", true);
    sim_eager_bytes = draw_below(2) ? 4 << 10 : 64 << 10;
    sim_latency_seconds = 2e-6 * (1 + draw_below(50));

    for (int rank = 0; rank < sim_rank_count; rank++)
        programs[rank] = (sim_program *)sim_load_symbol(module, "sim_run_program");
    sim_comms_create();
    sim_run_ranks(run_rank);
    printf("seed %" PRIu64 ": %d ranks%s, %d calls, %.9f s\n", job_seed, sim_rank_count,
           has_gpu ? " with GPU memory" : "", get_call_count(), sim_time);
}

int main(int argc, char **argv)
{
    if (argc != 4) {
        fputs("usage: simulator MODULE FIRST_SEED JOB_COUNT\n", stderr);
        return 2;
    }

    uint64_t first_seed = strtoull(argv[2], nullptr, 10), job_count = strtoull(argv[3], nullptr, 10), call_count = 0;
    for (job_seed = first_seed; job_seed < first_seed + job_count; job_seed++) {
        sim_random = (tutti_random){job_seed};
        int scale = draw_below(8) ? 1 + draw_below(4) : 5 + draw_below(5);
        sim_rank_count = 2 + draw_below(1 << scale);
        sim_rank_count = MIN(sim_rank_count, MAX_RANK_COUNT);

        pid_t child = fork();
        if (child == 0) {
            run_job(argv[1]);
            return EXIT_SUCCESS;
        }

        int status;
        if (child < 0 || waitpid(child, &status, 0) < 0 || status != 0) {
            fprintf(stderr, "seed %" PRIu64 " has failed; replay it with: %s %s %" PRIu64 " 1\n", job_seed, argv[0],
                    argv[1], job_seed);
            return EXIT_FAILURE;
        }
        call_count += get_call_count();
    }
    printf("%" PRIu64 " calls in %" PRIu64 " jobs were right\n", call_count, job_count);
    return EXIT_SUCCESS;
}
