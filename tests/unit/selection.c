/* A selection table with simulated call times. One table stands for all ranks, so a sync changes no value. */
#include "autotune/selection_sync.h"
#include "unit/planning.h"
#include "util/settings.h"

static const char RACKS[] = "SwitchName=core Switches=a,b,c\n"
                            "SwitchName=a Nodes=n[0-3] Rate=100Mbit\n"
                            "SwitchName=b Nodes=n[4-7] Rate=100Mbit\n"
                            "SwitchName=c Nodes=n[8-11] Rate=100Mbit\n"
                            "NodeName=n[0-11] Rate=100Mbit\n";

/* Returns how many times the predicted time a call takes with `selection`. */
typedef double slowdown_function(const tutti_selection *selection);

static tutti_layout layout;
static tutti_choice_cache choices;
static tutti_selection_table table;
static double simulated_time;
static int reduction_count, slow_node;

/* Replaces the library's clock. */
double tutti_now(void)
{
    return simulated_time;
}

static bool count_reduction(void *, void *, int, tutti_sync_reduction)
{
    reduction_count++;
    simulated_time += 1e-4;
    return true;
}

static int create_table(void **)
{
    layout = parse_layout(RACKS, "block:1");
    tutti_selection_table_init(&table, &layout, &choices, (tutti_selection_policy){.trials = TUTTI_TRIALS_YES}, true);
    simulated_time = 1;
    reduction_count = 0;
    return 0;
}

static int destroy_table(void **)
{
    tutti_selection_table_destroy(&table);
    tutti_choice_cache_clear(&choices);
    tutti_layout_free(&layout);
    return 0;
}

static tutti_selection_key create_key(tutti_collective collective, size_t bytes, bool is_blocking)
{
    return (tutti_selection_key){
        .collective = collective,
        .bytes = bytes,
        .problem = {collective, &layout, .bytes = bytes, .element_bytes = 1},
        .pass_count = 1,
        .is_blocking = is_blocking,
        .has_fixed_library = !is_blocking,
    };
}

static tutti_selection make_call(const tutti_selection_key *key, slowdown_function *get_slowdown)
{
    tutti_call_class *call_class;
    assert_true(tutti_selection_find_class(&table, key, &call_class));
    if (tutti_call_class_is_sync_due(call_class)) {
        tutti_sync_channel channel = {count_reduction, nullptr, .is_first_rank = true};
        assert_true(tutti_selection_sync(&table, call_class, &(tutti_size_histogram){}, channel));
    }

    tutti_selection selection;
    assert_true(tutti_selection_select(&table, key, call_class, nullptr, true, &selection));
    tutti_selection_count_call(&table, key->collective, call_class);

    double predicted_seconds = tutti_call_class_predict_seconds(call_class, key->bytes);
    tutti_call_timestamps *sample = nullptr;
    if (selection.phase != TUTTI_UNTIMED_PHASE)
        sample = tutti_call_class_add_sample(&table, call_class, selection.phase, simulated_time, predicted_seconds);
    simulated_time += predicted_seconds * get_slowdown(&selection);
    if (sample) sample->exit = simulated_time;
    return selection;
}

static const tutti_choice *get_incumbent(const tutti_selection *selection)
{
    const tutti_trial_state *trials = selection->call_class->trials;
    return &trials->choices[trials->tuner.incumbent];
}

static double favor_model_choice(const tutti_selection *selection)
{
    return selection->candidate == 0 ? 1 : 1.2;
}

static double favor_other_plans(const tutti_selection *selection)
{
    return selection->candidate == 0 ? 3 : 1;
}

static double favor_plan_for_slow_link(const tutti_selection *selection)
{
    const tutti_slow_link *link = &selection->choice.slow_link;
    return link->rate > 0 && link->node == slow_node ? 2.25 : 3;
}

static void test_a_right_model_choice_stays_and_syncs_become_rare(void **)
{
    tutti_selection_key key = create_key(TUTTI_ALLREDUCE, 1 << 19, true);
    tutti_selection selection;
    for (int i = 0; i < 10000; i++) selection = make_call(&key, favor_model_choice);

    assert_int_equal(selection.call_class->trials->tuner.incumbent, 0);
    assert_in_range(reduction_count, 10, 1000);
}

static void test_nonblocking_calls_are_tuned_in_the_syncs_of_blocking_calls(void **)
{
    tutti_selection_key key = create_key(TUTTI_ALLREDUCE, 1 << 19, false);
    tutti_selection_key barrier = create_key(TUTTI_BARRIER, 1, true);
    tutti_selection selection;
    for (int i = 0; i < 50; i++) selection = make_call(&key, favor_other_plans);
    assert_int_equal(reduction_count, 0);

    for (int i = 0; i < 500; i++) {
        selection = make_call(&key, favor_other_plans);
        assert_non_null(selection.choice.algorithm);
        if (i % 5 == 0) make_call(&barrier, favor_model_choice);
    }
    assert_int_not_equal(selection.call_class->trials->tuner.incumbent, 0);
}

static void test_a_rare_class_on_a_shared_counter_is_tuned(void **)
{
    tutti_selection_key frequent = create_key(TUTTI_ALLTOALL, 8, true),
                        rare = create_key(TUTTI_ALLTOALL, 1 << 16, true);
    frequent.may_diverge = rare.may_diverge = true;

    tutti_selection selection;
    for (int i = 0; i < 200; i++) {
        for (int j = 0; j < 99; j++) make_call(&frequent, favor_model_choice);
        selection = make_call(&rare, favor_other_plans);
    }
    assert_int_not_equal(selection.call_class->trials->tuner.incumbent, 0);
}

/* The uplink of each rack in turn runs at a third of its rate. */
static void test_the_plan_for_a_slow_link_is_found(void **state)
{
    for (int rack = 0; rack < 3; rack++) {
        slow_node = layout.node[4 * rack].parent;
        tutti_selection_key key = create_key(TUTTI_ALLREDUCE, 1 << 19, true);
        tutti_selection selection;
        for (int i = 0; i < 200; i++) selection = make_call(&key, favor_plan_for_slow_link);

        assert_true(get_incumbent(&selection)->slow_link.rate > 0);
        assert_int_equal(get_incumbent(&selection)->slow_link.node, slow_node);
        destroy_table(state);
        create_table(state);
    }
}

#define TABLE_TEST(name) cmocka_unit_test_setup_teardown(name, create_table, destroy_table)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TABLE_TEST(test_a_right_model_choice_stays_and_syncs_become_rare),
        TABLE_TEST(test_nonblocking_calls_are_tuned_in_the_syncs_of_blocking_calls),
        TABLE_TEST(test_a_rare_class_on_a_shared_counter_is_tuned),
        TABLE_TEST(test_the_plan_for_a_slow_link_is_found),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
