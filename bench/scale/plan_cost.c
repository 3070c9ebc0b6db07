/* Times one rank's creation of its layout and selection and construction of its plan, for 64 ranks on each host and 32
 * hosts in each rack, shuffled. Prints the slowest of several sizes for each collective, and then the peak memory. */
#include "algorithms/plan.h"
#include "util/random.h"
#include "util/units.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>

constexpr int RANKS_PER_HOST = 64;
constexpr int HOSTS_PER_RACK = 32;
constexpr int REPEAT_COUNT = 3;

static void check_status(tutti_status status, const tutti_error *error)
{
    if (status == TUTTI_OK) return;

    fprintf(stderr, "%s\n", error->message);
    exit(EXIT_FAILURE);
}

static void create_cluster(tutti_cluster *cluster, int host_count, int *vertex_of_rank)
{
    tutti_error error;
    for (int vertex = 0; vertex < host_count + host_count / HOSTS_PER_RACK; vertex++) {
        char name[16];
        snprintf(name, sizeof name, "v%d", vertex);
        int added;
        check_status(tutti_cluster_add(cluster, name, vertex < host_count, &added, &error), &error);
        cluster->vertices[added].parent = vertex < host_count ? host_count + vertex / HOSTS_PER_RACK : -1;
        cluster->vertices[added].link.rate = vertex < host_count ? 12.5e9 : 100e9;
    }

    tutti_random_permutation(&(tutti_random){1}, vertex_of_rank, host_count * RANKS_PER_HOST);
    for (int rank = 0; rank < host_count * RANKS_PER_HOST; rank++) vertex_of_rank[rank] /= RANKS_PER_HOST;
}

static double time_planning(const tutti_cluster *cluster, const int *vertex_of_rank, int rank_count,
                            tutti_problem problem, tutti_choice *choice)
{
    double start = tutti_now();
    tutti_layout layout;
    tutti_schedule schedule = {};
    tutti_error error;
    check_status(tutti_layout_create(&layout, cluster, vertex_of_rank, rank_count, &error), &error);

    problem.layout = &layout;
    check_status(tutti_algorithm_choose(&problem, nullptr, choice, nullptr, &error), &error);
    if (choice->algorithm) check_status(tutti_schedule_build(&problem, choice, 0, &schedule, &error), &error);

    tutti_schedule_free(&schedule);
    tutti_layout_free(&layout);
    return tutti_now() - start;
}

/* The time of each size is the minimum of REPEAT_COUNT runs. */
static void print_slowest_size(const tutti_cluster *cluster, const int *vertex_of_rank, int host_count,
                               tutti_collective collective)
{
    const tutti_collective_traits *traits = &tutti_collectives[collective];
    int rank_count = host_count * RANKS_PER_HOST;
    size_t max_bytes = traits->shape == TUTTI_VECTOR ? 1024 * TUTTI_MIB : 64 * TUTTI_KIB;
    double slowest_seconds = 0, slowest_bytes = 0;
    tutti_choice slowest_choice = {};
    for (size_t bytes = 8; bytes <= max_bytes; bytes *= 8) {
        tutti_problem problem = {collective, .bytes = bytes, .element_bytes = 1};
        tutti_choice choice;
        double seconds = INFINITY;
        for (int repeat = 0; repeat < REPEAT_COUNT; repeat++)
            seconds = fmin(seconds, time_planning(cluster, vertex_of_rank, rank_count, problem, &choice));

        if (seconds > slowest_seconds) {
            slowest_seconds = seconds;
            slowest_bytes = (double)bytes;
            slowest_choice = choice;
        }
    }

    printf("%8d %6d %-21s %8.2f %9s  %s\n", rank_count, host_count, traits->name, 1e3 * slowest_seconds,
           tutti_quantity_format(slowest_bytes, TUTTI_BYTES).text, tutti_choice_format(&slowest_choice).text);
}

int main(void)
{
    static const tutti_collective collectives[] = {
        TUTTI_BCAST, TUTTI_ALLREDUCE, TUTTI_ALLGATHER, TUTTI_REDUCE_SCATTER_BLOCK, TUTTI_ALLTOALL, TUTTI_GATHER};
    printf("%8s %6s %-21s %8s %9s  %s\n", "ranks", "hosts", "collective", "ms", "at size", "choice");
    for (int host_count = 64; host_count <= 1024; host_count *= 4) {
        int rank_count = host_count * RANKS_PER_HOST;
        int *vertex_of_rank = tutti_allocate(rank_count, sizeof(int));
        tutti_cluster cluster = {};
        create_cluster(&cluster, host_count, vertex_of_rank);
        for (int i = 0; i < TUTTI_COUNT(collectives); i++)
            print_slowest_size(&cluster, vertex_of_rank, host_count, collectives[i]);
        tutti_cluster_free(&cluster);
        free(vertex_of_rank);
    }

    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    printf("peak memory of the whole process: %.1f MiB\n", (double)usage.ru_maxrss / 1024);
    return 0;
}
