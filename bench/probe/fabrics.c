/* Runs the inference on modelled fabrics (tests/unit/fabric.h) of 64 to 10,240 hosts, and prints what it finds.
 *
 *   probe_fabrics [MAX_HOSTS [SEED]]
 *
 * Exits with 1 unless, in every row, 98% of the hosts are in their true rack and have their true rate, 9 of 10 reruns
 * confirm the result, and the inference takes under 1 s of CPU time. With random names, a fabric may instead be
 * reported as a single switch. */
#include "unit/fabric.h"

constexpr int RERUN_COUNT = 10;

static const char *const KIND_NAMES[] = {"static", "hashed", "adaptive", "dragonfly"};
static const char *const KNOWLEDGE_NAMES[] = {"topology", "ordered", "random"};

static const struct {
    int host_count, fat_tree_rack_hosts, dragonfly_rack_hosts, dragonfly_group_racks;
} SIZES[] = {{64, 16, 4, 4}, {256, 32, 8, 8}, {1024, 32, 16, 8}, {4096, 32, 16, 16}, {10240, 32, 16, 32}};

static fabric_shape get_shape(fabric_kind kind, int size_index)
{
    if (kind != FABRIC_DRAGONFLY)
        return (fabric_shape){kind, SIZES[size_index].host_count, SIZES[size_index].fat_tree_rack_hosts, 0};
    return (fabric_shape){kind, SIZES[size_index].host_count, SIZES[size_index].dragonfly_rack_hosts,
                          SIZES[size_index].dragonfly_group_racks};
}

/* Prints one row, and returns whether it meets the limits. */
static bool run_case(fabric_shape shape, fabric_knowledge knowledge, uint64_t seed)
{
    fabric_result result = measure_fabric(shape, knowledge, seed, RERUN_COUNT);
    double rack_percentage = 100.0 * result.true_rack_host_count / shape.host_count;
    double rate_percentage = 100.0 * result.true_rate_host_count / shape.host_count;
    bool is_flat = knowledge == FABRIC_RANDOM_NAMES && result.switch_count == 1;
    bool is_passed = result.is_complete && (rack_percentage >= 98 || is_flat) && rate_percentage >= 98 &&
                     result.valid_rerun_count >= 9 && result.cpu_seconds < 1;

    printf("%-9s %-8s %6d %6d %8d %6.1f %6.1f %7d %6d %6.2f%s%s\n", KIND_NAMES[shape.kind], KNOWLEDGE_NAMES[knowledge],
           shape.host_count, shape.host_count / shape.rack_hosts, result.switch_count, rack_percentage, rate_percentage,
           result.valid_rerun_count, result.round_count, result.cpu_seconds, is_flat ? "  flat" : "",
           is_passed ? "" : "  FAILED");
    fflush(stdout);
    return is_passed;
}

int main(int argc, char **argv)
{
    long max_host_count = argc > 1 ? strtol(argv[1], nullptr, 10) : SIZES[TUTTI_COUNT(SIZES) - 1].host_count;
    uint64_t seed = argc > 2 ? strtoull(argv[2], nullptr, 10) : 1;
    puts("fabric    given     hosts  racks switches rack,% rate,% reruns rounds  CPU,s");

    bool has_all_passed = true;
    for (int size = 0; size < TUTTI_COUNT(SIZES) && SIZES[size].host_count <= max_host_count; size++)
        for (fabric_kind kind = 0; kind < FABRIC_KIND_COUNT; kind++)
            for (fabric_knowledge knowledge = 0; knowledge < FABRIC_KNOWLEDGE_COUNT; knowledge++)
                has_all_passed &= run_case(get_shape(kind, size), knowledge, seed);
    return has_all_passed ? EXIT_SUCCESS : EXIT_FAILURE;
}
