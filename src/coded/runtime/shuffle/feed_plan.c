/* Plans an epoch of a feed for each of the three routes. */
#include "coded/math/shuffle/bins.h"
#include "coded/runtime/shuffle/feed.h"

#include <stdlib.h>

typedef struct {
    const tutti_feed *feed;
    tutti_multicast_plan *plan;
    int *next;          /* the links of the bins' lists */
    int used_row_count; /* of `plan->rows` */
} planner_state;

/* Empties `bin` into a term for `worker`. The term's rows index this rank's batch if it is the receiver, and otherwise
 * its store. */
static tutti_term create_term(planner_state *state, int worker, tutti_bin *bin)
{
    const tutti_feed *feed = state->feed;
    bool is_receiver = worker == feed->worker;
    tutti_term term = {.receiver = tutti_feed_get_rank(feed, worker),
                       .bytes = bin->count * feed->options.row_bytes,
                       .data = is_receiver ? feed->batch : feed->store,
                       .rows = state->plan->rows + state->used_row_count};

    int batch_start = tutti_caches_get_batch_start(&feed->caches, worker);
    while (bin->count) {
        int position = tutti_bin_pop(bin, state->next);
        int index = feed->caches.order[position];
        if (is_receiver)
            index = position - batch_start;
        else if (feed->worker >= 0)
            index = feed->row_to_slot[index];

        state->plan->rows[state->used_row_count] = index;
        state->used_row_count++;
    }
    return term;
}

/* The server sends one packet to each subset of each team of workers. Returns false without memory. */
static bool plan_coded(planner_state *state)
{
    const tutti_feed *feed = state->feed;
    tutti_team_bins *bins = malloc(sizeof *bins);
    if (!bins) return false;

    bool is_server = feed->worker < 0;
    int worker_count = feed->caches.worker_count;
    int team_count = howmany(worker_count, TUTTI_MAX_TEAM);
    for (int team = 0; team < team_count; team++) {
        int first_worker = tutti_partition_get_offset(worker_count, team_count, team);
        int member_count = tutti_partition_get_offset(worker_count, team_count, team + 1) - first_worker;
        int member = feed->worker - first_worker;
        if (!is_server && (member < 0 || member >= member_count)) continue;

        tutti_bins_fill(*bins, state->next, &feed->caches, first_worker, member_count);
        for (int subset = 1; subset < 1 << member_count; subset++) {
            if (!is_server && !(subset >> member & 1)) continue;
            tutti_term terms[TUTTI_MAX_TEAM];
            for (int i = 0; i < member_count; i++) terms[i] = create_term(state, first_worker + i, &(*bins)[subset][i]);
            tutti_multicast_plan_add_packet(state->plan, feed->options.server, terms, member_count);
        }
    }

    free(bins);
    return true;
}

/* A worker or the server, relative to the current receiver. */
typedef struct {
    int distance;
    double row_seconds;
    double busy_seconds; /* for the rows that it sends to all receivers so far */
    tutti_bin bin;
} row_source;

static bool is_better_source(const row_source *a, const row_source *b)
{
    if (a->distance != b->distance) return a->distance < b->distance;
    return a->busy_seconds + a->row_seconds < b->busy_seconds + b->row_seconds;
}

/* Returns the nearest worker that caches `row`, with ties broken by finishing time, or the server if there is none. */
static row_source *choose_source(const tutti_caches *caches, row_source *sources, int row)
{
    row_source *best = nullptr;
    int worker = tutti_caches_find_next_owner(caches, row, -1);
    while (worker >= 0) {
        if (!best || is_better_source(&sources[worker], best)) best = &sources[worker];
        worker = tutti_caches_find_next_owner(caches, row, worker);
    }
    return best ? best : &sources[caches->worker_count];
}

static void plan_receiver(planner_state *state, row_source *sources, int receiver, bool can_workers_send)
{
    const tutti_feed *feed = state->feed;
    const tutti_caches *caches = &feed->caches;
    int receiver_rank = tutti_feed_get_rank(feed, receiver);
    for (int worker = 0; worker < caches->worker_count; worker++) {
        int rank = tutti_feed_get_rank(feed, worker);
        sources[worker].distance = tutti_peers_get_distance(&feed->peers, rank, receiver_rank);
        sources[worker].row_seconds = 1 / tutti_peers_get_rate(&feed->peers, rank, receiver_rank);
    }

    int batch_end = tutti_caches_get_batch_start(caches, receiver + 1);
    for (int position = tutti_caches_get_batch_start(caches, receiver); position < batch_end; position++) {
        int row = caches->order[position];
        if (tutti_caches_has_row(caches, receiver, row)) continue;
        row_source *source = can_workers_send ? choose_source(caches, sources, row) : &sources[caches->worker_count];
        source->busy_seconds += source->row_seconds;
        tutti_bin_push(&source->bin, state->next, position);
    }

    for (int sender = 0; sender <= caches->worker_count; sender++) {
        int sender_rank = sender < caches->worker_count ? tutti_feed_get_rank(feed, sender) : feed->options.server;
        if (sender_rank == feed->peers.rank || receiver_rank == feed->peers.rank) {
            tutti_term term = create_term(state, receiver, &sources[sender].bin);
            tutti_multicast_plan_add_packet(state->plan, sender_rank, &term, 1);
        }
        sources[sender].bin.count = 0;
    }
}

static bool plan_uncoded(planner_state *state, bool can_workers_send)
{
    int worker_count = state->feed->caches.worker_count;
    row_source *sources = tutti_allocate(worker_count + 1, sizeof *sources); /* the server is last */
    if (!sources) return false;
    for (int receiver = 0; receiver < worker_count; receiver++)
        plan_receiver(state, sources, receiver, can_workers_send);
    free(sources);
    return true;
}

void tutti_feed_plan_epoch(void *context, tutti_route route, tutti_multicast_plan *plan)
{
    const tutti_feed *feed = context;
    planner_state state = {.feed = feed, .plan = plan, .next = tutti_allocate(feed->caches.row_count, sizeof(int))};
    plan->rows = tutti_allocate(feed->caches.row_count, sizeof(int));
    plan->row_bytes = feed->options.row_bytes;

    bool has_memory = state.next && plan->rows;
    if (has_memory)
        has_memory = route == TUTTI_ROUTE_XOR ? plan_coded(&state) : plan_uncoded(&state, route == TUTTI_ROUTE_PLAIN);
    if (!has_memory) plan->is_out_of_memory = true;
    free(state.next);
}
