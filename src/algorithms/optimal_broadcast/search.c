/* Branch and bound over orders of receivers. Take an optimal schedule with the minimum sum of arrivals. An
 * exchange argument shows that each pruning rule preserves it, or an equivalent one:
 *   1. Hosts of equal cost are interchangeable.
 *   2. Hosts that never send come last, so the search branches only on senders.
 *   3. Without latency, only the source sends to a host faster than itself (Liu).
 *   4. Without latency, if no host is faster than the source, those with its cost come first (Liu).
 *   5. A prefix dominates one that leaves the same costs waiting, if its open sends and its sum are no later. */
#include "algorithms/optimal_broadcast/bound.h"
#include "util/assertion.h"
#include "util/random.h"

#include <stdlib.h>
#include <string.h>

constexpr int MAX_MEMO_ENTRIES = 1 << 22;
constexpr int MAX_COMPARISONS = 128;
constexpr int MAX_BUCKETS = 1 << 16;

/* A node of the search: the first receivers of an order. An open send is one that an informed host could still finish
 * before the deadline. */
typedef struct {
    int informed_count, open_count;
    double *end;         /* of each open send, ascending */
    double *sender_cost; /* the cost of each open send's sender, or 0 if rule 3 does not apply to it */
    double sum;          /* of the arrivals so far */
    uint64_t key;        /* a hash of the set of informed hosts */
} prefix;

/* A visited prefix, for rule 5. */
typedef struct {
    uint64_t key;
    double sum;
    int open_count, first_end; /* its range in `memo_ends` */
    int next;                  /* 1 + the index of the next entry in its bucket; 0 for none */
} memo_entry;

typedef struct {
    const tutti_node_model *model;
    tutti_search *search;
    double deadline;
    int *sorted_hosts; /* the source, then the other hosts by ascending cost */
    int *path, *best;  /* the current order of hosts, and the best so far */
    bool *is_informed; /* by index in `sorted_hosts` */
    double *scratch;

    /* The visited prefixes, chained by key. The arrays grow on demand, since most searches visit only a few. */
    int *bucket, bucket_count;
    memo_entry *memo;
    int memo_count;
    double *memo_ends;
    int end_count, max_end_count;
    size_t memo_capacity, end_capacity;
    bool is_out_of_memory;
} search_state;

static bool is_no_later(const double *a, const double *b, int count)
{
    while (count && a[count - 1] <= b[count - 1]) count--;
    return !count;
}

/* Applies rule 5. If no visited prefix dominates `current`, stores it while there is capacity. */
static bool check_dominated(search_state *state, const prefix *current)
{
    int *head = &state->bucket[current->key % state->bucket_count];
    int entry = *head;
    for (int compared = 0; entry && compared < MAX_COMPARISONS; compared++) {
        TUTTI_ASSERT(state->memo && entry <= state->memo_count);
        const memo_entry *old = &state->memo[entry - 1];
        if (old->key == current->key && old->open_count >= current->open_count && old->sum <= current->sum &&
            is_no_later(state->memo_ends + old->first_end, current->end, current->open_count))
            return true;
        entry = old->next;
    }

    int new_end_count = state->end_count + current->open_count;
    if (new_end_count > state->max_end_count) return false;

    if (!tutti_reserve(&state->memo, &state->memo_capacity, state->memo_count + 1, sizeof *state->memo) ||
        !tutti_reserve(&state->memo_ends, &state->end_capacity, new_end_count, sizeof *state->memo_ends)) {
        state->is_out_of_memory = true;
        return false;
    }

    memcpy(state->memo_ends + state->end_count, current->end, current->open_count * sizeof *current->end);
    state->memo[state->memo_count] =
        (memo_entry){current->key, current->sum, current->open_count, state->end_count, *head};
    state->end_count = new_end_count;
    state->memo_count++;
    *head = state->memo_count;
    return false;
}

/* Returns the prefix in which the earliest open send goes to sorted_hosts[index]. Its arrays follow those of
 * `current` in memory. */
static prefix extend_prefix(const search_state *state, const prefix *current, int index)
{
    const tutti_node_model *model = state->model;
    double cost = model->cost[state->sorted_hosts[index]];
    double new_end = current->end[0] + model->latency + cost;
    prefix next = {.informed_count = current->informed_count + 1,
                   .end = current->end + current->open_count,
                   .sender_cost = current->sender_cost + current->open_count,
                   .sum = current->sum + current->end[0],
                   .key = current->key + tutti_random_next(&(tutti_random){index})};

    for (int old = 1; next.open_count < model->host_count - next.informed_count; next.open_count++) {
        bool is_old = old < current->open_count && current->end[old] <= new_end;
        double end = is_old ? current->end[old] : new_end;
        if (end >= state->deadline) break;
        next.end[next.open_count] = end;
        if (is_old) {
            next.sender_cost[next.open_count] = current->sender_cost[old];
            old++;
        } else {
            next.sender_cost[next.open_count] = model->latency > 0 ? 0 : cost;
            new_end += cost;
        }
    }
    return next;
}

/* Records the schedule in which no further host sends, if it is the best so far. Returns whether an extension of
 * `current` may be better still. */
static bool evaluate_prefix(search_state *state, prefix *current)
{
    const tutti_node_model *model = state->model;
    int waiting_count = 0;
    for (int index = 1; index < model->host_count; index++)
        if (!state->is_informed[index]) {
            state->path[current->informed_count + waiting_count] = state->sorted_hosts[index];
            state->scratch[waiting_count++] = model->cost[state->sorted_hosts[index]];
        }

    if (current->open_count == waiting_count && waiting_count) {
        memcpy(state->best, state->path, model->host_count * sizeof(int));
        state->deadline = tutti_model_get_deadline(model, current->end[waiting_count - 1] + model->latency);
        while (current->open_count && current->end[current->open_count - 1] >= state->deadline) current->open_count--;
    }

    if (state->search->pruning == TUTTI_PRUNE_NONE) return current->open_count;

    tutti_partial_broadcast broadcast = {waiting_count, current->open_count, state->scratch, current->end,
                                         model->latency};
    return waiting_count && tutti_model_can_meet_deadline(&broadcast, state->deadline, state->scratch + waiting_count);
}

/* Returns false if the search reaches `max_nodes` or runs out of memory. */
static bool explore_prefix(search_state *state, prefix current)
{
    const tutti_node_model *model = state->model;
    bool applies_rules = state->search->pruning == TUTTI_PRUNE_ALL;
    if (state->search->node_count == state->search->max_nodes || state->is_out_of_memory) return false;
    state->search->node_count++;
    if (!evaluate_prefix(state, &current) || (applies_rules && check_dominated(state, &current))) return true;
    bool has_source_equals = model->latency == 0 && model->cost[state->sorted_hosts[1]] == model->cost[0];
    double previous_cost = 0;
    for (int index = 1; index < model->host_count; index++) {
        double cost = model->cost[state->sorted_hosts[index]];
        if (state->is_informed[index]) continue;
        if (applies_rules) {
            if (cost == previous_cost || cost < current.sender_cost[0]) continue; /* rules 1 and 3 */
            if (current.end[0] + model->latency + cost >= state->deadline) break; /* rule 2 */
            if (has_source_equals && previous_cost == model->cost[0]) break;      /* rule 4 */
        }

        previous_cost = cost;
        state->path[current.informed_count] = state->sorted_hosts[index];
        state->is_informed[index] = true;
        if (!explore_prefix(state, extend_prefix(state, &current, index))) return false;
        state->is_informed[index] = false;
    }
    return true;
}

/* `lists` has two arrays of `length` entries, each enough for the open sends at every depth. */
static bool explore_from_source(search_state *state, double *lists, size_t length)
{
    const tutti_node_model *model = state->model;
    prefix start = {.informed_count = 1, .end = lists, .sender_cost = lists + length};
    while (start.open_count < model->host_count - 1 && (start.open_count + 1) * model->cost[0] < state->deadline) {
        start.end[start.open_count] = (start.open_count + 1) * model->cost[0];
        start.open_count++;
    }
    return explore_prefix(state, start);
}

tutti_status tutti_model_search(const tutti_node_model *model, tutti_model_tree *tree, tutti_search *search,
                                tutti_error *error)
{
    size_t host_count = model->host_count;
    size_t length = host_count * host_count / 2;
    search->node_count = 0;
    search->is_complete = false;
    if (host_count > TUTTI_MODEL_MAX_SEARCH_HOSTS) return TUTTI_OK;

    int max_memo_count = (int)MIN(search->max_nodes, MAX_MEMO_ENTRIES);
    search_state state = {.model = model,
                          .search = search,
                          .deadline = tutti_model_get_deadline(model, tree->time),
                          .best = tree->order,
                          .bucket_count = MIN(max_memo_count + 1, MAX_BUCKETS),
                          .max_end_count = (int)MIN(max_memo_count * host_count, MAX_MEMO_ENTRIES)};

    state.sorted_hosts = tutti_allocate(2 * host_count + state.bucket_count, sizeof(int));
    state.is_informed = tutti_allocate(host_count, sizeof(bool));
    state.scratch = tutti_allocate(3 * host_count + 2 * length, sizeof(double));

    bool is_allocated = state.sorted_hosts && state.is_informed && state.scratch;
    if (is_allocated) {
        state.path = state.sorted_hosts + host_count;
        state.bucket = state.path + host_count;
        memcpy(state.sorted_hosts, tree->order, host_count * sizeof(int));
        search->is_complete = explore_from_source(&state, state.scratch + 3 * host_count, length);
    }

    free(state.sorted_hosts);
    free(state.is_informed);
    free(state.scratch);
    free(state.memo);
    free(state.memo_ends);
    if (!is_allocated || state.is_out_of_memory) return tutti_fail_memory(error);

    return tutti_model_complete_tree(model, tree, error);
}
