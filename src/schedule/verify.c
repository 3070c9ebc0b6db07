/* Checks schedules by symbolic execution. Each contribution to each element has a random 64-bit id. A cell holds the
 * sum of the ids in it, which a lost or duplicated contribution changes, and a hash of the order in which they were
 * combined. If they were combined in rank order, it also has their range of ranks. */
#include "schedule/verify.h"

#include "util/random.h"

#include <stdlib.h>

typedef struct {
    uint64_t sum, order;
    int first_rank, end_rank; /* an empty range if the contributions are not in rank order */
} cell;

typedef struct {
    cell *cells[TUTTI_BUFFER_COUNT];
    size_t count[TUTTI_BUFFER_COUNT];
} rank_memory;

typedef struct {
    const tutti_problem *problem;
    const tutti_schedule *schedules;
    rank_memory *memories;
    cell *results;       /* by element: rank 0's result of an Allreduce */
    uint64_t order_hash; /* of the results of a Reduce or an Allreduce */
} verifier_state;

static uint64_t mix_hash(uint64_t a, uint64_t b)
{
    tutti_random random = {a * 0xD6E8FEB86659FD93u + b};
    return tutti_random_next(&random);
}

/* Returns the id of an element that rank `from` has for rank `to`; `to` is -1 for all ranks. */
static uint64_t get_element_id(int from, int to, size_t element)
{
    return mix_hash(mix_hash(from + 1, to + 1), element);
}

/* Returns the element count of the block of rank `other` in a buffer of `rank`. */
static size_t count_block_elements(const tutti_problem *problem, int rank, tutti_buffer buffer, int other)
{
    size_t bytes;
    if (tutti_problem_get_traits(problem)->shape != TUTTI_PAIRS)
        bytes = tutti_problem_get_block_bytes(problem, other);
    else if (buffer == TUTTI_INPUT)
        bytes = tutti_problem_get_pair_bytes(problem, rank, other);
    else
        bytes = tutti_problem_get_pair_bytes(problem, other, rank);
    return bytes / problem->element_bytes;
}

/* `value` is the cell in a buffer of `rank` for `element` of the block of `other`. Returns false if it is wrong. */
typedef bool cell_visitor(verifier_state *state, int rank, tutti_buffer buffer, int other, size_t element, cell *value);

static bool visit_cells(verifier_state *state, int rank, tutti_buffer buffer, cell_visitor *visit)
{
    const tutti_problem *problem = state->problem;
    const tutti_schedule *schedule = &state->schedules[rank];
    bool is_vector = tutti_problem_get_traits(problem)->shape == TUTTI_VECTOR;
    bool is_correct = true;
    cell *value = state->memories[rank].cells[buffer];

    for (int i = 0; i < (is_vector ? 1 : problem->layout->rank_count); i++) {
        int other = is_vector ? problem->root : tutti_schedule_get_order(schedule, problem->layout)[i];
        size_t count = count_block_elements(problem, rank, buffer, other);
        for (size_t index = 0; index < count; index++) {
            size_t element = (index + schedule->origin / problem->element_bytes) % count;
            is_correct &= visit(state, rank, buffer, other, element, value);
            value++;
        }
    }
    return is_correct;
}

static bool initialize_cell(verifier_state *state, int rank, tutti_buffer buffer, int other, size_t element,
                            cell *value)
{
    const tutti_collective_traits *traits = tutti_problem_get_traits(state->problem);
    if (traits->shape == TUTTI_PAIRS || traits->reduces) {
        if (buffer == TUTTI_INPUT) value->sum = get_element_id(rank, other, element);
    } else if (buffer == TUTTI_OUTPUT && other == rank) {
        value->sum = get_element_id(rank, -1, element);
    }

    value->order = traits->reduces ? get_element_id(rank, -1, element) : value->sum; /* the same for every root */
    value->first_rank = rank;
    value->end_rank = rank + 1;
    return true;
}

/* Whether `value` has the contributions of the first `rank_count` ranks to `element` of the block of `owner`. */
static bool has_contributions(const tutti_schedule *schedule, cell value, int rank_count, int owner, size_t element)
{
    uint64_t sum = 0;
    for (int from = 0; from < rank_count; from++) sum += get_element_id(from, owner, element);

    bool is_in_rank_order = value.first_rank == 0 && value.end_rank == rank_count;
    return value.sum == sum && (is_in_rank_order || !schedule->keeps_rank_order);
}

static bool check_cell(verifier_state *state, int rank, tutti_buffer, int other, size_t element, cell *value)
{
    const tutti_collective_traits *traits = tutti_problem_get_traits(state->problem);
    if (traits->shape == TUTTI_PAIRS) return other == rank || value->sum == get_element_id(other, rank, element);
    if (!traits->reduces) return value->sum == get_element_id(other, -1, element);

    const tutti_schedule *schedule = &state->schedules[rank];
    if (tutti_collective_omits_rank(state->problem->collective, rank)) return value->sum == 0;
    if (traits->is_prefix) return has_contributions(schedule, *value, rank + !traits->is_exclusive, other, element);
    if (!traits->distributes && other != rank) return true;

    if (traits->distributes && rank) {
        cell first = state->results[element];
        return value->sum == first.sum && (value->order == first.order || schedule->reorders_terms);
    }

    if (traits->distributes) state->results[element] = *value;
    state->order_hash += mix_hash(value->order, element);
    return has_contributions(schedule, *value, state->problem->layout->rank_count, other, element);
}

static cell *locate_cell(const verifier_state *state, int rank, tutti_buffer buffer, size_t offset)
{
    return state->memories[rank].cells[buffer] + offset / state->problem->element_bytes;
}

/* Returns the content of the region of `step` before the step. */
static const cell *get_content(const verifier_state *state, int rank, const tutti_step *step)
{
    bool is_in_input = step->is_unwritten && tutti_problem_get_traits(state->problem)->reduces;
    return locate_cell(state, rank, is_in_input ? TUTTI_INPUT : step->region.buffer, step->region.offset);
}

/* Models an operation that is commutative but not associative. */
static cell combine_cells(cell left, cell right)
{
    cell result = {left.sum + right.sum, .order = mix_hash(MIN(left.order, right.order), MAX(left.order, right.order))};
    bool are_in_rank_order = left.first_rank < left.end_rank && right.first_rank < right.end_rank;
    if (are_in_rank_order && left.end_rank == right.first_rank) {
        result.first_rank = left.first_rank;
        result.end_rank = right.end_rank;
    }
    return result;
}

static void apply_transfer(void *context, int from, int send, int to, int receive)
{
    const verifier_state *state = context;
    const tutti_step *step = &state->schedules[to].steps[receive];
    const cell *sent = step->action == TUTTI_COPY ? locate_cell(state, to, step->source, step->source_offset)
                                                  : get_content(state, from, &state->schedules[from].steps[send]);
    cell *target = locate_cell(state, to, step->region.buffer, step->region.offset);
    const cell *local = get_content(state, to, step);

    bool reduces = step->action == TUTTI_RECEIVE_REDUCE || step->combines;
    for (size_t i = 0; i < step->region.bytes / state->problem->element_bytes; i++)
        target[i] = reduces ? combine_cells(sent[i], local[i]) : sent[i];
}

static tutti_region get_source(const tutti_step *step)
{
    return step->action == TUTTI_COPY ? (tutti_region){step->source, step->source_offset, step->region.bytes}
                                      : step->region;
}

static bool is_valid_region(const verifier_state *state, int rank, tutti_region region)
{
    size_t element_bytes = state->problem->element_bytes;
    return region.offset % element_bytes == 0 && region.bytes % element_bytes == 0 &&
           (region.offset + region.bytes) / element_bytes <= state->memories[rank].count[region.buffer];
}

/* One step's access to an element. `earlier` is 1 + the index of the element's previous access; 0 for none. */
typedef struct {
    int step, earlier;
    bool is_write;
} element_access;

/* The accesses of one rank's steps so far. */
typedef struct {
    int *latest[TUTTI_BUFFER_COUNT]; /* by element: 1 + the index of its latest access */
    element_access *accesses;
    size_t count, capacity;
    int *awaited_by; /* by step: the latest step that waits for it */
} access_history;

/* Checks that the step waits for the last writer of each element and, if it writes, for all later readers. */
static tutti_status check_access(access_history *history, const verifier_state *state, int rank, tutti_region region,
                                 element_access current, tutti_error *error)
{
    size_t element_bytes = state->problem->element_bytes;
    if (!tutti_reserve(&history->accesses, &history->capacity, history->count + region.bytes / element_bytes,
                       sizeof current))
        return tutti_fail_memory(error);

    for (size_t element = region.offset / element_bytes; element < (region.offset + region.bytes) / element_bytes;
         element++) {
        current.earlier = history->latest[region.buffer][element];
        for (int index = current.earlier; index; index = history->accesses[index - 1].earlier) {
            element_access other = history->accesses[index - 1];
            if ((current.is_write || other.is_write) && history->awaited_by[other.step] != current.step)
                return tutti_fail(error, TUTTI_INVALID, "steps %d and %d of rank %d race", other.step, current.step,
                                  rank);
            if (other.is_write) break;
        }
        history->accesses[history->count++] = current;
        history->latest[region.buffer][element] = (int)history->count;
    }
    return TUTTI_OK;
}

static tutti_status check_step(access_history *history, const verifier_state *state, int rank, int index,
                               tutti_error *error)
{
    const tutti_schedule *schedule = &state->schedules[rank];
    const tutti_step *step = &schedule->steps[index];
    bool is_write = step->action != TUTTI_SEND;
    if (!is_valid_region(state, rank, step->region) || !is_valid_region(state, rank, get_source(step)))
        return tutti_fail(error, TUTTI_INVALID, "step %d of rank %d exceeds its buffer or splits an element", index,
                          rank);
    if (is_write && step->region.buffer == TUTTI_INPUT)
        return tutti_fail(error, TUTTI_INVALID, "step %d of rank %d writes to the input", index, rank);

    for (int i = 0; i < step->wait_count; i++) history->awaited_by[schedule->waits[step->first_wait + i].step] = index;
    tutti_status status =
        check_access(history, state, rank, step->region, (element_access){index, .is_write = is_write}, error);
    if (status || step->action != TUTTI_COPY) return status;
    return check_access(history, state, rank, get_source(step), (element_access){.step = index}, error);
}

static tutti_status check_steps(const verifier_state *state, int rank, tutti_error *error)
{
    int step_count = state->schedules[rank].step_count;
    access_history history = {.awaited_by = tutti_allocate(step_count, sizeof(int))};
    bool is_allocated = history.awaited_by;

    for (int buffer = 0; buffer < TUTTI_BUFFER_COUNT; buffer++) {
        history.latest[buffer] = tutti_allocate(state->memories[rank].count[buffer], sizeof(int));
        is_allocated &= history.latest[buffer] != nullptr;
    }

    tutti_status status = is_allocated ? TUTTI_OK : tutti_fail_memory(error);
    for (int i = 0; !status && i < step_count; i++) status = check_step(&history, state, rank, i, error);
    for (int buffer = 0; buffer < TUTTI_BUFFER_COUNT; buffer++) free(history.latest[buffer]);

    free(history.accesses);
    free(history.awaited_by);
    return status;
}

static tutti_status prepare_rank(verifier_state *state, int rank, tutti_error *error)
{
    const tutti_problem *problem = state->problem;
    const tutti_schedule *schedule = &state->schedules[rank];
    rank_memory *memory = &state->memories[rank];
    int block_count = tutti_problem_get_traits(problem)->shape == TUTTI_VECTOR ? 1 : problem->layout->rank_count;

    memory->count[TUTTI_SCRATCH] = schedule->scratch_bytes / problem->element_bytes;
    for (tutti_buffer buffer = 0; buffer < TUTTI_BUFFER_COUNT; buffer++) {
        for (int other = 0; buffer != TUTTI_SCRATCH && other < block_count; other++)
            memory->count[buffer] += count_block_elements(problem, rank, buffer, other);
        memory->cells[buffer] = tutti_allocate(memory->count[buffer], sizeof(cell));
        if (!memory->cells[buffer]) return tutti_fail_memory(error);
        if (buffer != TUTTI_SCRATCH) visit_cells(state, rank, buffer, initialize_cell);
    }
    return check_steps(state, rank, error);
}

tutti_status tutti_schedules_hash_order(const tutti_problem *problem, const tutti_schedule *schedules,
                                        uint64_t *order_hash, tutti_error *error)
{
    int rank_count = problem->layout->rank_count;
    verifier_state state = {problem, schedules, tutti_allocate(rank_count, sizeof(rank_memory)),
                            .results = tutti_allocate(problem->bytes / problem->element_bytes, sizeof(cell))};
    tutti_status status = state.memories && state.results ? TUTTI_OK : tutti_fail_memory(error);

    for (int rank = 0; !status && rank < rank_count; rank++) status = prepare_rank(&state, rank, error);
    if (!status) status = tutti_schedules_replay(schedules, rank_count, apply_transfer, &state, error);
    for (int rank = 0; !status && rank < rank_count; rank++)
        if (!visit_cells(&state, rank, TUTTI_OUTPUT, check_cell))
            status = tutti_fail(error, TUTTI_INVALID, "rank %d ends with wrong data, or a sum in another order", rank);

    for (int rank = 0; state.memories && rank < rank_count; rank++)
        for (int buffer = 0; buffer < TUTTI_BUFFER_COUNT; buffer++) free(state.memories[rank].cells[buffer]);

    free(state.memories);
    free(state.results);
    *order_hash = state.order_hash;
    return status;
}

tutti_status tutti_schedules_verify(const tutti_problem *problem, const tutti_schedule *schedules, tutti_error *error)
{
    uint64_t order_hash;
    return tutti_schedules_hash_order(problem, schedules, &order_hash, error);
}
