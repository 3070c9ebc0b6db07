/* The steps of a hierarchical sum that add one stripe over all hosts. Two terms need only one addition. Otherwise there
 * are two routes with the same bits, so the task's choice may take either. Each element's owner can receive all its
 * terms, which sends no extra byte. Or the hosts can agree on each element's magnitude and then reduce integers with
 * any algorithm, which merges partial sums before a slow link. */
#include "algorithms/fixed_order.h"
#include "collectives/hierarchical_sum.h"
#include "util/fp_environment.h"

#include <string.h>

static size_t count_reals(const tutti_hierarchical_sum *sum, size_t bytes)
{
    return bytes / sum->fixed_point.real_bytes;
}

/* The call's own collective between the hosts, with one element of `element_bytes` for each term. */
static tutti_problem get_stripe_problem(const tutti_hierarchical_sum *sum, size_t element_bytes)
{
    tutti_problem problem = tutti_hierarchical_sum_get_leader_problem(sum->task);
    problem.element_bytes = element_bytes;
    problem.bytes = tutti_hierarchical_sum_count_terms(sum) * element_bytes;
    if (tutti_hierarchical_sum_has_blocks(sum)) {
        problem.bytes = howmany(problem.bytes, (size_t)problem.layout->rank_count);
        problem.block_bytes = sum->block_bytes;
    }
    return problem;
}

static tutti_task *start_subtask(tutti_hierarchical_sum *sum, tutti_problem problem, tutti_span input,
                                 tutti_span output)
{
    return tutti_hierarchical_sum_start_subtask(sum, sum->peers, problem, input, output);
}

/* The blocks of one pass may be too unequal for the owners, although the task has chosen them. */
static tutti_sum_route choose_route(const tutti_hierarchical_sum *sum)
{
    const tutti_task *task = sum->task;
    if (task->group->layout.host_count == 2) return TUTTI_BY_ADDITION;
    if (!tutti_choice_is_owner_reduce(&task->choice)) return TUTTI_BY_INTEGERS;

    TUTTI_USE_DEFAULT_FP_ENVIRONMENT();
    tutti_problem problem = get_stripe_problem(sum, sum->fixed_point.real_bytes);
    return tutti_owner_reduce_fits_scratch(&problem) ? TUTTI_BY_OWNERS : TUTTI_BY_INTEGERS;
}

/* Starts an Allreduce in place for the maximum of each of `count` unsigned integers of `element_bytes`. */
static void start_max_reduction(tutti_hierarchical_sum *sum, char *values, size_t count, size_t element_bytes)
{
    tutti_span span = tutti_span_from_address(values, count * element_bytes);
    tutti_problem problem = {TUTTI_ALLREDUCE, .bytes = span.bytes, .element_bytes = element_bytes};
    tutti_task *subtask = start_subtask(sum, problem, span, span);
    subtask->reducer.kernel =
        tutti_kernel_set_get(tutti_instruction_set_detect())->unsigned_extreme[0][__builtin_ctzl(element_bytes)];

    /* If trials have overruled the cost model for the sum, it is no guide for this collective either. */
    const tutti_task *task = sum->task;
    bool is_same_collective =
        task->problem.collective == TUTTI_ALLREDUCE && !tutti_choice_is_owner_reduce(&task->choice);
    if (is_same_collective && !task->is_model_choice && !sum->late.has_late_host)
        subtask->choice = task->choice;
    else
        tutti_hierarchical_sum_choose_plan(sum, sum->stripe_count);
}

static tutti_magnitude *get_magnitudes(const tutti_hierarchical_sum *sum)
{
    return (tutti_magnitude *)sum->magnitudes;
}

/* The one-byte forms of the magnitudes, which follow them in memory. */
static uint8_t *get_exponent_codes(const tutti_hierarchical_sum *sum)
{
    return (uint8_t *)(get_magnitudes(sum) + tutti_hierarchical_sum_count_terms(sum));
}

static void measure_magnitudes(tutti_hierarchical_sum *sum)
{
    memset(sum->magnitudes, 0, tutti_hierarchical_sum_count_terms(sum) * sizeof(tutti_magnitude));
    sum->fixed_point.measure(get_magnitudes(sum), sum->stripe_terms.address, tutti_hierarchical_sum_count_terms(sum));
}

void tutti_inter_host_sum_choose_route(tutti_hierarchical_sum *sum)
{
    sum->route = choose_route(sum);
}

void tutti_inter_host_sum_exchange_exponents(tutti_hierarchical_sum *sum)
{
    if (sum->route != TUTTI_BY_INTEGERS) return;

    size_t count = tutti_hierarchical_sum_count_terms(sum);
    if (!tutti_hierarchical_sum_allocate(sum, &sum->magnitudes, count * (sizeof(tutti_magnitude) + 1))) return;
    measure_magnitudes(sum);
    tutti_magnitudes_narrow(get_exponent_codes(sum), get_magnitudes(sum), count, sum->fixed_point.real_bytes);
    start_max_reduction(sum, (char *)get_exponent_codes(sum), count, 1);
    sum->subtask.reducer.kernel = tutti_magnitudes_merge_codes;
}

/* All hosts have the same codes, and so agree on whether those are enough. */
void tutti_inter_host_sum_exchange_magnitudes(tutti_hierarchical_sum *sum)
{
    if (sum->route != TUTTI_BY_INTEGERS) return;

    size_t count = tutti_hierarchical_sum_count_terms(sum);
    if (tutti_magnitudes_widen(get_magnitudes(sum), get_exponent_codes(sum), count, sum->fixed_point.real_bytes))
        return;
    measure_magnitudes(sum);
    start_max_reduction(sum, sum->magnitudes, count, sizeof(tutti_magnitude));
}

/* All hosts have the same magnitudes, and so agree on which elements have a NaN term. Without any, nothing is sent. */
void tutti_inter_host_sum_exchange_nans(tutti_hierarchical_sum *sum)
{
    if (sum->route != TUTTI_BY_INTEGERS) return;

    sum->nan_count = tutti_magnitudes_count_nans(get_magnitudes(sum), tutti_hierarchical_sum_count_terms(sum));
    size_t bytes = sum->nan_count * sum->fixed_point.real_bytes;
    if (bytes == 0 || !tutti_hierarchical_sum_allocate(sum, &sum->nans, bytes)) return;

    memset(sum->nans, 0, bytes);
    sum->fixed_point.gather_nans(sum->nans, sum->stripe_terms.address, get_magnitudes(sum),
                                 tutti_hierarchical_sum_count_terms(sum));
    start_max_reduction(sum, sum->nans, sum->nan_count, sum->fixed_point.real_bytes);
}

bool tutti_inter_host_sum_encode_terms(tutti_hierarchical_sum *sum, size_t spare_bytes)
{
    const tutti_fixed_point *format = &sum->fixed_point;
    size_t bytes = tutti_hierarchical_sum_count_terms(sum) * format->integer_bytes;
    if (!tutti_hierarchical_sum_allocate(sum, &sum->encoded, bytes + spare_bytes)) return false;

    memset(sum->encoded, 0, bytes);
    format->encode(sum->encoded, sum->stripe_terms.address, get_magnitudes(sum),
                   tutti_hierarchical_sum_count_terms(sum), format->bits);
    return true;
}

/* `encoded` has the integers of a Reduce_scatter's results after those of the terms. */
static void add_as_integers(tutti_hierarchical_sum *sum)
{
    const tutti_fixed_point *format = &sum->fixed_point;
    tutti_problem problem = get_stripe_problem(sum, format->integer_bytes);
    size_t ratio = format->integer_bytes / format->real_bytes;
    size_t term_bytes = sum->stripe_terms.bytes * ratio;
    size_t result_bytes = problem.block_bytes ? sum->stripe_sums.bytes * ratio : 0;
    if (!tutti_inter_host_sum_encode_terms(sum, result_bytes)) return;

    tutti_span terms = tutti_span_from_address(sum->encoded, term_bytes);
    tutti_span results = terms;
    if (problem.block_bytes) {
        for (int host = 0; host < problem.layout->rank_count; host++) sum->block_bytes[host] *= ratio;
        results = tutti_span_from_address(sum->encoded + term_bytes, result_bytes);
    }
    start_subtask(sum, problem, terms, results)->reducer.kernel = format->add;
}

static void add_as_reals(tutti_hierarchical_sum *sum)
{
    tutti_problem problem = get_stripe_problem(sum, sum->fixed_point.real_bytes);
    tutti_task *subtask = start_subtask(sum, problem, sum->stripe_terms, sum->stripe_sums);
    if (sum->route == TUTTI_BY_ADDITION) return;

    sum->term_buffer.fixed_point = &sum->fixed_point;
    sum->term_buffer.term_count = problem.layout->rank_count;
    subtask->term_buffer = &sum->term_buffer;
}

void tutti_inter_host_sum_add_terms(tutti_hierarchical_sum *sum)
{
    if (sum->route == TUTTI_BY_INTEGERS)
        add_as_integers(sum);
    else
        add_as_reals(sum);
    if (!sum->has_subtask) return;

    /* The task's choice suits neither another route, nor the few elements that a late host leaves unresolved. */
    sum->subtask.choice = sum->task->choice;
    bool needs_other_plan = tutti_choice_is_owner_reduce(&sum->task->choice) || sum->late.has_late_host;
    if (needs_other_plan && sum->route != TUTTI_BY_OWNERS) tutti_hierarchical_sum_choose_plan(sum, sum->stripe_count);
}

static void decode_integers(tutti_hierarchical_sum *sum)
{
    const tutti_fixed_point *format = &sum->fixed_point;
    const char *integers = sum->encoded;
    size_t first_index = 0;
    if (tutti_hierarchical_sum_has_blocks(sum)) {
        integers += tutti_hierarchical_sum_count_terms(sum) * format->integer_bytes;
        for (int host = 0; host < sum->task->group->leader_group->rank; host++)
            first_index += sum->block_bytes[host] / format->integer_bytes;
    }

    const tutti_magnitude *magnitudes = get_magnitudes(sum) + first_index;
    size_t count = count_reals(sum, sum->stripe_sums.bytes);
    format->decode(sum->stripe_sums.address, integers, magnitudes, count, format->bits);
    if (sum->nan_count == 0) return;

    const char *nans = sum->nans + tutti_magnitudes_count_nans(get_magnitudes(sum), first_index) * format->real_bytes;
    format->scatter_nans(sum->stripe_sums.address, nans, magnitudes, count);
}

void tutti_inter_host_sum_decode_results(tutti_hierarchical_sum *sum)
{
    const tutti_task *task = sum->task;
    bool has_result = !tutti_task_get_traits(task)->is_rooted ||
                      tutti_layout_is_same_host(&task->group->layout, task->group->rank, task->problem.root);
    if (has_result && sum->route == TUTTI_BY_INTEGERS) decode_integers(sum);
}
