/* The verifier rejects each kind of incorrect schedule that it is meant to detect. */
#include "unit/planning.h"

constexpr int RANK_COUNT = 3;
constexpr int BYTES = 8;

static const tutti_region WHOLE = {TUTTI_OUTPUT, 0, BYTES};

typedef void rank_planner(tutti_builder *plan);
typedef void schedule_mutator(tutti_schedule *schedules);

static void assert_verifier_message(tutti_collective collective, rank_planner *planner, schedule_mutator *mutate,
                                    const char *expected)
{
    tutti_layout layout = parse_layout("NodeName=n[0-2]", "block:1");
    tutti_problem problem = {collective, &layout, .bytes = BYTES, .element_bytes = 4};
    tutti_schedule *schedules = calloc(RANK_COUNT, sizeof *schedules);

    for (int rank = 0; rank < RANK_COUNT; rank++) {
        tutti_builder plan = {&problem, rank, .schedule = {.segment_bytes = BYTES, .window = 1}};
        planner(&plan);
        assert_ok(tutti_builder_finish(&plan, &schedules[rank], &error));
    }

    if (mutate) mutate(schedules);
    tutti_error error = {"accepted"};
    tutti_schedules_verify(&problem, schedules, &error);
    if (!strstr(error.message, expected)) fail_msg("'%s' lacks '%s'", error.message, expected);
    free_schedules(schedules, RANK_COUNT);

    tutti_layout_free(&layout);
}

static void plan_chain(tutti_builder *plan)
{
    if (plan->rank > 0) tutti_receive(plan, plan->rank - 1, WHOLE);
    if (plan->rank < RANK_COUNT - 1) tutti_send(plan, plan->rank + 1, WHOLE);
}

static void plan_unmatched_send(tutti_builder *plan)
{
    plan_chain(plan);
    if (plan->rank == 0) tutti_send(plan, 2, WHOLE);
}

static void plan_short_receive(tutti_builder *plan)
{
    plan_chain(plan);
    if (plan->rank == 2) plan->schedule.steps[0].region.bytes = 4;
}

static void plan_buffer_overrun(tutti_builder *plan)
{
    plan_chain(plan);
    plan->schedule.steps[0].region.offset = 4;
}

static void plan_send_before_receive(tutti_builder *plan)
{
    if (plan->rank < RANK_COUNT - 1) tutti_send(plan, plan->rank + 1, WHOLE);
    if (plan->rank > 0) tutti_receive(plan, plan->rank - 1, WHOLE);
}

/* Works only if sends are buffered. */
static void plan_cyclic_sends(tutti_builder *plan)
{
    tutti_send(plan, (plan->rank + 1) % RANK_COUNT, WHOLE);
    tutti_receive(plan, (plan->rank + RANK_COUNT - 1) % RANK_COUNT, WHOLE);
}

static void plan_duplicate_term(tutti_builder *plan)
{
    for (int peer = 1; !plan->rank && peer <= RANK_COUNT; peer++) tutti_receive_reduce(plan, MIN(peer, 2), WHOLE);
    for (int i = 0; i < plan->rank; i++) tutti_send(plan, 0, WHOLE);
}

/* Ranks 0 and 1 each get the correct sum, but add the last term on different sides. */
static void plan_different_orders(tutti_builder *plan)
{
    tutti_region contribution = tutti_builder_reserve_scratch(plan, BYTES);
    if (plan->rank == 2) {
        tutti_send(plan, 0, WHOLE);
        tutti_send(plan, 1, WHOLE);
        tutti_receive(plan, 0, WHOLE);
        return;
    }

    tutti_copy(plan, contribution, (tutti_region){TUTTI_INPUT, 0, BYTES});
    tutti_send(plan, !plan->rank, contribution);
    tutti_receive_reduce(plan, plan->rank ? 2 : 1, WHOLE);
    tutti_receive_reduce(plan, plan->rank ? 0 : 2, WHOLE);
    if (!plan->rank) tutti_send(plan, 2, WHOLE);
}

static void remove_wait(tutti_schedule *schedules)
{
    schedules[1].steps[1].wait_count = 0;
}

static void test_incorrect_schedules_are_rejected(void **)
{
    assert_verifier_message(TUTTI_BCAST, plan_chain, nullptr, "accepted");
    assert_verifier_message(TUTTI_BCAST, plan_unmatched_send, nullptr, "step 1 of rank 0 matches no step");
    assert_verifier_message(TUTTI_BCAST, plan_short_receive, nullptr, "matches no step of its size");
    assert_verifier_message(TUTTI_BCAST, plan_buffer_overrun, nullptr, "exceeds its buffer");
    assert_verifier_message(TUTTI_BCAST, plan_send_before_receive, nullptr, "rank 2 ends with wrong data");
    assert_verifier_message(TUTTI_BCAST, plan_cyclic_sends, nullptr, "deadlock");
    assert_verifier_message(TUTTI_BCAST, plan_chain, remove_wait, "steps 0 and 1 of rank 1 race");
    assert_verifier_message(TUTTI_REDUCE, plan_duplicate_term, nullptr, "rank 0 ends with wrong data");
    assert_verifier_message(TUTTI_ALLREDUCE, plan_different_orders, nullptr,
                            "rank 1 ends with wrong data, or a sum in another order");
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(test_incorrect_schedules_are_rejected)};
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
