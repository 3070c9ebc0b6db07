/* Every route of algorithms/host_tree.h adds in the order of the host tree, and the cost model picks few rounds where
 * latency bounds a call. */
#include "algorithms/host_tree.h"

#include "unit/planning.h"

constexpr int MAX_RANKS = 300;
constexpr size_t ELEMENT_BYTES = sizeof(uint64_t);

typedef struct {
    const tutti_schedule *schedules;
    uint64_t *buffers[MAX_RANKS][TUTTI_BUFFER_COUNT];
} job_memory;

/* Commutative, but not associative. */
static uint64_t add_terms(uint64_t a, uint64_t b)
{
    return tutti_hash_mix(tutti_hash_mix(MIN(a, b)) + MAX(a, b));
}

static uint64_t get_term(int rank, size_t index)
{
    return tutti_hash_mix(index * MAX_RANKS + rank + 1);
}

/* Overwrites `terms`. */
static uint64_t add_in_pairs(uint64_t *terms, int count)
{
    for (int size = 1; size < count; size *= 2)
        for (int first = 0; first + size < count; first += 2 * size)
            terms[first] = add_terms(terms[first], terms[first + size]);
    return terms[0];
}

static uint64_t compute_expected_sum(const tutti_layout *layout, size_t index)
{
    uint64_t host_sums[MAX_RANKS] = {}, terms[MAX_RANKS] = {};
    bool is_added[MAX_RANKS] = {};
    int host_count = 0;
    for (int lowest_rank = 0; lowest_rank < layout->rank_count; lowest_rank++) {
        int host = layout->host_of[lowest_rank];
        if (is_added[host]) continue;

        int term_count = 0;
        for (int rank = lowest_rank; rank < layout->rank_count; rank++)
            if (layout->host_of[rank] == host) terms[term_count++] = get_term(rank, index);
        host_sums[host_count++] = add_in_pairs(terms, term_count);
        is_added[host] = true;
    }
    return add_in_pairs(host_sums, host_count);
}

static uint64_t *get_address(job_memory *memory, int rank, tutti_buffer buffer, size_t offset)
{
    return memory->buffers[rank][buffer] + offset / ELEMENT_BYTES;
}

static const uint64_t *get_content(job_memory *memory, int rank, const tutti_step *step)
{
    return get_address(memory, rank, step->is_unwritten ? TUTTI_INPUT : step->region.buffer, step->region.offset);
}

static void apply_transfer(void *context, int from, int send_step, int to, int receive_step)
{
    job_memory *memory = context;
    const tutti_step *step = &memory->schedules[to].steps[receive_step];
    const uint64_t *source = step->action == TUTTI_COPY
                                 ? get_address(memory, to, step->source, step->source_offset)
                                 : get_content(memory, from, &memory->schedules[from].steps[send_step]);
    uint64_t *destination = get_address(memory, to, step->region.buffer, step->region.offset);
    bool reduces = step->action == TUTTI_RECEIVE_REDUCE || step->combines;
    for (size_t i = 0; i < step->region.bytes / ELEMENT_BYTES; i++)
        destination[i] = reduces ? add_terms(get_content(memory, to, step)[i], source[i]) : source[i];
}

/* Returns the index of the first element of the block of `rank`. */
static size_t find_block(const tutti_problem *problem, const tutti_schedule *schedule, int rank)
{
    if (tutti_problem_get_traits(problem)->shape == TUTTI_VECTOR) return 0;

    size_t offset = 0;
    for (const int *other = schedule->order; *other != rank; other++)
        offset += tutti_problem_get_block_bytes(problem, *other);
    return offset / ELEMENT_BYTES;
}

static void check_order(const tutti_problem *problem, const tutti_choice *choice)
{
    int rank_count = problem->layout->rank_count;
    size_t element_count = tutti_problem_get_total_bytes(problem) / ELEMENT_BYTES;
    tutti_schedule *schedules = build_schedules(problem, choice);
    job_memory memory = {schedules, {}};
    for (int rank = 0; rank < rank_count; rank++) {
        memory.buffers[rank][TUTTI_INPUT] = tutti_allocate(element_count, ELEMENT_BYTES);
        memory.buffers[rank][TUTTI_OUTPUT] = tutti_allocate(element_count, ELEMENT_BYTES);
        memory.buffers[rank][TUTTI_SCRATCH] = tutti_allocate(schedules[rank].scratch_bytes, 1);
        for (size_t i = 0; i < element_count; i++) memory.buffers[rank][TUTTI_INPUT][i] = get_term(rank, i);
    }
    assert_ok(tutti_schedules_replay(schedules, rank_count, apply_transfer, &memory, &error));

    uint64_t *expected = tutti_allocate(element_count, ELEMENT_BYTES);
    for (size_t i = 0; i < element_count; i++) expected[i] = compute_expected_sum(problem->layout, i);
    for (int rank = 0; rank < rank_count; rank++) {
        size_t first = find_block(problem, &schedules[rank], rank);
        if (problem->collective != TUTTI_REDUCE || rank == problem->root)
            assert_memory_equal(memory.buffers[rank][TUTTI_OUTPUT] + first, expected + first,
                                tutti_problem_get_block_bytes(problem, rank));
        for (int buffer = 0; buffer < TUTTI_BUFFER_COUNT; buffer++) free(memory.buffers[rank][buffer]);
    }

    /* The root of a Reduce sends nothing, so no rank waits for it. */
    for (int i = 0; problem->collective == TUTTI_REDUCE && i < schedules[problem->root].step_count; i++)
        assert_int_not_equal(schedules[problem->root].steps[i].action, TUTTI_SEND);

    free(expected);
    free_schedules(schedules, rank_count);
}

static void check_all_routes(tutti_random *random, const tutti_layout *layout, tutti_collective collective)
{
    size_t block_bytes[MAX_RANKS];
    for (int rank = 0; rank < layout->rank_count; rank++)
        block_bytes[rank] = ELEMENT_BYTES * (tutti_random_below(random, 3) + (rank == 0));

    tutti_problem problem = {collective, layout, .bytes = ELEMENT_BYTES * (1 + tutti_random_below(random, 70)),
                             .element_bytes = ELEMENT_BYTES};
    if (collective == TUTTI_REDUCE) problem.root = tutti_random_below(random, layout->rank_count);
    if (collective == TUTTI_REDUCE_SCATTER) problem.block_bytes = block_bytes;

    tutti_choice choices[3 * TUTTI_MAX_VARIANTS];
    int count = tutti_host_tree_list_choices(&problem, choices, TUTTI_COUNT(choices));
    assert_true(count > 0);
    for (int i = 0; i < count; i++) {
        choices[i].fanout = 2 << tutti_random_below(random, 4);
        check_order(&problem, &choices[i]);
    }
}

static void test_routes_follow_the_tree(void **)
{
    static const tutti_collective collectives[] = {TUTTI_ALLREDUCE, TUTTI_REDUCE, TUTTI_REDUCE_SCATTER};
    for (int seed = 0; seed < 150; seed++) {
        tutti_random random = {seed};
        tutti_layout layout =
            seed < 3 ? create_random_layout_with(&random, 140, 200) : create_random_layout(&random, 40);
        check_all_routes(&random, &layout, collectives[seed % TUTTI_COUNT(collectives)]);
        tutti_layout_free(&layout);
    }
}

static tutti_choice_name choose_route(const char *cluster, tutti_collective collective, size_t bytes)
{
    tutti_layout layout = parse_layout(cluster, "block:1");
    tutti_problem problem = {collective, &layout, .bytes = bytes, .element_bytes = ELEMENT_BYTES};
    tutti_choice choice;
    assert_true(tutti_host_tree_choose(&problem, &choice));
    tutti_layout_free(&layout);
    return tutti_choice_format(&choice);
}

static void test_short_sums_cross_long_links_once(void **)
{
    const char *cluster = "SwitchName=top Switches=a,b,c\n"
                          "SwitchName=a Nodes=n[0,3,6,9] Rate=1Gbit Latency=5ms\n"
                          "SwitchName=b Nodes=n[1,4,7,10] Rate=1Gbit Latency=5ms\n"
                          "SwitchName=c Nodes=n[2,5,8,11] Rate=1Gbit Latency=5ms\n"
                          "NodeName=n[0-11] Rate=10Gbit\n";
    assert_string_equal(choose_route(cluster, TUTTI_ALLREDUCE, 8192).text, "sites:2:1");
    assert_string_equal(choose_route(cluster, TUTTI_REDUCE, 8192).text, "subtrees:16:1");
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(test_routes_follow_the_tree),
                                       cmocka_unit_test(test_short_sums_cross_long_links_once)};
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
