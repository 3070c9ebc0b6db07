/* Finding switches from idle round trips, which depend on the number of hops but not on the choice of route.
 *
 * One level of the tree is found at a time, among the children of the root. A first round of pings gives a threshold
 * between near and far. Groups with a near ping between them merge, until every pair of groups has been pinged without
 * a merge. Last, each group is verified by pings between its members.
 *
 * The first round includes neighbours in order of host names, which completes most groups at once if names follow the
 * racks. Then r racks take about r * r / 2 more pings. If names are random, n hosts take about n * r. */
#include "topology/inference/inference_state.h"

#include "util/random.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

constexpr int MAX_PING_COUNT = 1 << 20; /* for one level; bounds the coordinator's CPU time */
constexpr double TIME_FRACTION = 0.5;   /* of the time left, that the search may use */

constexpr int NEIGHBOUR_DISTANCES = 2;
constexpr int MATCHINGS_PER_ROUND = 28;
constexpr int MAX_MATCHINGS_PER_ROUND = MATCHINGS_PER_ROUND + 2 * NEIGHBOUR_DISTANCES;
constexpr int VERIFICATION_MATCHINGS = 4;
constexpr double RESTART_FRACTION = 0.75; /* a sweep restarts when only this fraction of its groups is left */

/* Sites: far round trips exceed all near ones by the first ratio, and their median by the second. */
constexpr double MIN_SITE_GAP = 2;
constexpr double MIN_SITE_RATIO = 4;

/* Racks: the threshold lies in the first valley of a histogram of the round trips. */
constexpr double BIN_RATIO = 1.01;
constexpr int BIN_COUNT = 400;
constexpr int WINDOW_BINS = 4;
constexpr int MIN_PEAK_SAMPLES = 12;
constexpr int PEAK_TO_VALLEY_RATIO = 8;
constexpr int MAX_THRESHOLD_BINS = 10; /* from the start of the valley */

/* A child of the root, in a union-find structure. */
typedef struct {
    tutti_probe_endpoint endpoint;
    const char *name; /* of its first host */
    int parent;       /* its own index if it is the leader of its group */
    int next;         /* in the circular list of its group */

    /* For leaders. */
    int size;
    int representative; /* the member that took part in the group's last ping */
    int ping_count, far_count;
    int switch_vertex;
} member;

typedef struct {
    tutti_inference_state *inference;
    bool finds_sites;
    double min_seconds_left;
    tutti_random random;

    member *members; /* in natural order of their names */
    int member_count, group_count;
    int *order; /* scratch space for one index for each member */

    tutti_delay *pings; /* of the current round, between members */
    int ping_count, total_ping_count;
    double threshold; /* round trips below it are near */
} clustering_state;

static int find_leader(clustering_state *state, int index)
{
    member *members = state->members;
    while (members[index].parent != index) {
        members[index].parent = members[members[index].parent].parent;
        index = members[index].parent;
    }
    return index;
}

static void merge_groups(clustering_state *state, int first_index, int second_index)
{
    int leader_index = find_leader(state, first_index);
    member *leader = &state->members[leader_index];
    member *absorbed = &state->members[find_leader(state, second_index)];
    if (leader == absorbed) return;

    absorbed->parent = leader_index;
    leader->size += absorbed->size;
    int leader_next = leader->next;
    leader->next = absorbed->next;
    absorbed->next = leader_next;
    state->group_count--;
}

/* Rotates through the members of the group that `index` has led. */
static int pick_member(clustering_state *state, int index)
{
    member *leader = &state->members[index];
    leader->representative = state->members[leader->representative].next;
    return leader->representative;
}

static void add_ping(clustering_state *state, int from, int to)
{
    int from_host = tutti_traffic_pick_host(state->inference, &state->members[from].endpoint);
    int to_host = tutti_traffic_pick_host(state->inference, &state->members[to].endpoint);
    tutti_inference_add_flow(state->inference, from_host, to_host, TUTTI_PING_BYTES);
    state->pings[state->ping_count++] = (tutti_delay){.endpoints = {from, to}};
}

/* Runs the pings added since the last round, sets their `seconds`, and returns their number, or 0 if they have not run.
 * Hops differ by less than a host needs to serve another ping, so the search for racks runs them one at a time. */
static int run_pings(clustering_state *state)
{
    tutti_inference_state *inference = state->inference;
    const tutti_sample *samples;
    if (state->finds_sites) {
        samples = tutti_latency_run_pings(inference);
    } else {
        double seconds = MAX_MATCHINGS_PER_ROUND * TUTTI_SEQUENTIAL_TRIPS * inference->max_round_trip;
        samples = tutti_inference_run_unrecorded_round(inference, "counting hops", seconds, true);
    }

    int ping_count = samples ? state->ping_count : 0;
    for (int i = 0; i < ping_count; i++) state->pings[i].seconds = samples[i].min_round_trip;
    state->total_ping_count += ping_count;
    state->ping_count = 0;
    return ping_count;
}

static void merge_near_groups(clustering_state *state, int ping_count)
{
    for (int i = 0; i < ping_count; i++) {
        const tutti_delay *ping = &state->pings[i];
        if (ping->seconds < state->threshold) merge_groups(state, ping->endpoints[0], ping->endpoints[1]);
    }
}

/* Writes the groups' leaders to `order`, shuffled. */
static void shuffle_leaders(clustering_state *state)
{
    int leader_count = 0;
    for (int index = 0; index < state->member_count; index++) {
        if (state->members[index].parent != index) continue;
        int position = tutti_random_below(&state->random, leader_count + 1);
        state->order[leader_count] = state->order[position];
        state->order[position] = index;
        leader_count++;
    }
}

/* Adds up to MATCHINGS_PER_ROUND matchings of the first `leader_count` entries of `order`, starting with number
 * `first`. Matching m pairs the positions whose sum is m modulo `leader_count`, so that many matchings cover each pair
 * once. */
static void add_matchings(clustering_state *state, int leader_count, int first)
{
    for (int matching = first; matching < MIN(first + MATCHINGS_PER_ROUND, leader_count); matching++)
        for (int position = 0; position < leader_count; position++) {
            int partner = matching - position + (matching < position ? leader_count : 0);
            if (position >= partner) continue;

            int from = pick_member(state, state->order[position]);
            int to = pick_member(state, state->order[partner]);
            add_ping(state, from, to);
        }
}

/* Adds two matchings for each distance in the order of names. */
static void add_neighbour_pings(clustering_state *state)
{
    for (int distance = 1; distance <= NEIGHBOUR_DISTANCES; distance++)
        for (int parity = 0; parity < 2; parity++)
            for (int index = 0; index + distance < state->member_count; index++)
                if (index / distance % 2 == parity) add_ping(state, index, index + distance);
}

/* Returns the middle of the widest gap in the round trips that ends at a long one, or 0 if no gap is wide enough. */
static double find_site_threshold(clustering_state *state, int ping_count)
{
    double *sorted = tutti_inference_allocate(state->inference, ping_count, sizeof *sorted);
    if (!sorted) return 0;
    for (int i = 0; i < ping_count; i++) sorted[i] = state->pings[i].seconds;
    tutti_sort_doubles(sorted, ping_count);

    double threshold = 0;
    double widest_gap = MIN_SITE_GAP;
    for (int i = 1; i < ping_count; i++) {
        bool is_far = sorted[i] >= TUTTI_LONG_ROUND_TRIP && sorted[i] >= MIN_SITE_RATIO * sorted[i / 2];
        if (!is_far || sorted[i] < widest_gap * sorted[i - 1]) continue;
        widest_gap = sorted[i] / sorted[i - 1];
        threshold = sqrt(sorted[i] * sorted[i - 1]);
    }
    free(sorted);
    return threshold;
}

/* Returns a round trip in the valley after the histogram's first peak, or 0 if there is no second peak. */
static double find_hop_threshold(const clustering_state *state, int ping_count)
{
    double min_seconds = INFINITY;
    for (int i = 0; i < ping_count; i++) min_seconds = MIN(min_seconds, state->pings[i].seconds);

    int window_counts[BIN_COUNT] = {}; /* by bin: the samples in the WINDOW_BINS bins that end with it */
    for (int i = 0; i < ping_count; i++) {
        double first_bin = log(state->pings[i].seconds / min_seconds) / log(BIN_RATIO);
        if (!(first_bin < BIN_COUNT - WINDOW_BINS)) continue;
        for (int offset = 0; offset < WINDOW_BINS; offset++) window_counts[(int)first_bin + offset]++;
    }

    int peak_count = 0;
    int valley_start = 0;
    for (; valley_start < BIN_COUNT; valley_start++) {
        peak_count = MAX(peak_count, window_counts[valley_start]);
        if (peak_count >= MIN_PEAK_SAMPLES && PEAK_TO_VALLEY_RATIO * window_counts[valley_start] <= peak_count) break;
    }

    int min_second_peak_count = MAX(MIN_PEAK_SAMPLES, 2 * peak_count / PEAK_TO_VALLEY_RATIO);
    int valley_end = valley_start;
    while (valley_end < BIN_COUNT && window_counts[valley_end] < min_second_peak_count) valley_end++;
    if (valley_end == BIN_COUNT) return 0;

    int offset_bins = MIN((valley_end - valley_start) / 2, MAX_THRESHOLD_BINS);
    return min_seconds * pow(BIN_RATIO, valley_start + offset_bins + 1 - WINDOW_BINS / 2.0);
}

/* Runs the first round, and merges by its pings. Returns false if they show no threshold. */
static bool find_threshold(clustering_state *state)
{
    add_neighbour_pings(state);
    shuffle_leaders(state);
    add_matchings(state, state->member_count, 0);
    int ping_count = run_pings(state);
    if (ping_count == 0) return false;

    state->threshold =
        state->finds_sites ? find_site_threshold(state, ping_count) : find_hop_threshold(state, ping_count);
    merge_near_groups(state, ping_count);
    return state->threshold > 0;
}

static bool has_budget(const clustering_state *state)
{
    return state->total_ping_count < MAX_PING_COUNT &&
           state->inference->network->seconds_left > state->min_seconds_left;
}

/* Sweeps over all pairs of groups until a sweep merges none. If the budget ends first, returns whether the groups have
 * stopped merging; otherwise they are only fragments of racks. */
static bool complete_groups(clustering_state *state)
{
    bool has_just_merged = true;
    for (;;) {
        int leader_count = state->group_count;
        shuffle_leaders(state);
        for (int matching = 0; matching < leader_count; matching += MATCHINGS_PER_ROUND) {
            if (!has_budget(state)) return !has_just_merged;
            add_matchings(state, leader_count, matching);
            int ping_count = run_pings(state);
            if (ping_count == 0) return false;

            int earlier_group_count = state->group_count;
            merge_near_groups(state, ping_count);
            has_just_merged = state->group_count < earlier_group_count;
            if (state->group_count < RESTART_FRACTION * leader_count) break;
        }
        if (state->group_count == leader_count) return true;
    }
}

/* Adds a random matching within each group. */
static void add_verification_pings(clustering_state *state)
{
    int *unmatched = tutti_inference_allocate(state->inference, state->member_count, sizeof *unmatched);
    if (!unmatched) return;
    memset(unmatched, -1, state->member_count * sizeof *unmatched); /* by leader */

    tutti_random_permutation(&state->random, state->order, state->member_count);
    for (int position = 0; position < state->member_count; position++) {
        int index = state->order[position];
        int *partner = &unmatched[find_leader(state, index)];
        if (*partner >= 0) add_ping(state, *partner, index);
        *partner = *partner >= 0 ? -1 : index;
    }
    free(unmatched);
}

/* Counts each group's far pings. One wrong merge would otherwise join two racks. Returns false if no time is left. */
static bool verify_groups(clustering_state *state)
{
    for (int matching = 0; matching < VERIFICATION_MATCHINGS; matching++) add_verification_pings(state);
    int ping_count = run_pings(state);

    for (int i = 0; i < ping_count; i++) {
        member *leader = &state->members[find_leader(state, state->pings[i].endpoints[0])];
        leader->ping_count++;
        leader->far_count += state->pings[i].seconds >= state->threshold;
    }
    return ping_count > 0;
}

/* Noise makes some pings far, but two groups that are wrongly merged make up to half of them so. */
static bool is_verified_leader(const clustering_state *state, int index)
{
    const member *leader = &state->members[index];
    bool has_many_far_pings = leader->far_count >= 2 && 4 * leader->far_count > leader->ping_count;
    return leader->parent == index && leader->size >= 2 && !has_many_far_pings;
}

/* A single group, or a few small ones, may just be the hosts with the fastest CPUs or cards. */
static bool has_plausible_groups(const clustering_state *state)
{
    int verified_count = 0, grouped_count = 0;
    for (int index = 0; index < state->member_count; index++) {
        if (!is_verified_leader(state, index)) continue;
        verified_count++;
        grouped_count += state->members[index].size;
    }
    return verified_count >= 2 && 2 * grouped_count >= state->member_count;
}

static void add_switches(clustering_state *state)
{
    tutti_inference_state *inference = state->inference;
    int root_vertex = inference->layout.node[tutti_inference_get_root(inference)].vertex;
    for (int index = 0; !inference->status && index < state->member_count; index++)
        if (is_verified_leader(state, index))
            inference->status = tutti_cluster_add_switch(&inference->tree, root_vertex,
                                                         &state->members[index].switch_vertex, inference->error);

    for (int index = 0; !inference->status && index < state->member_count; index++) {
        int leader = find_leader(state, index);
        int vertex = state->members[index].endpoint.vertex;
        if (is_verified_leader(state, leader))
            inference->tree.vertices[vertex].parent = state->members[leader].switch_vertex;
    }
    tutti_inference_update_layout(inference);
}

static int compare_names(const void *left, const void *right)
{
    return strverscmp(((const member *)left)->name, ((const member *)right)->name);
}

/* Makes each child of the root a group of its own. */
static void list_members(clustering_state *state)
{
    const tutti_inference_state *inference = state->inference;
    const tutti_node *nodes = inference->layout.node;
    int count = 0;
    for (int child = nodes[tutti_inference_get_root(inference)].first_child; child >= 0;
         child = nodes[child].next_sibling) {
        int first_host = nodes[nodes[child].first_host].host_vertex;
        state->members[count++] = (member){.endpoint = {.node = child, .vertex = nodes[child].vertex},
                                           .name = inference->tree.vertices[first_host].name,
                                           .size = 1};
    }
    qsort(state->members, count, sizeof *state->members, compare_names);

    for (int index = 0; index < count; index++) {
        state->members[index].parent = index;
        state->members[index].next = index;
        state->members[index].representative = index;
    }
    state->member_count = count;
    state->group_count = count;
    state->total_ping_count = 0;
}

/* Returns whether it has added a level of switches below the root. */
static bool find_level(clustering_state *state)
{
    if (state->inference->status) return false;
    list_members(state);

    bool can_have_two_groups = state->member_count >= 4;
    if (!can_have_two_groups || !has_budget(state) || !find_threshold(state)) return false;
    if (!complete_groups(state) || !verify_groups(state) || !has_plausible_groups(state)) return false;

    add_switches(state);
    return true;
}

static bool find_levels(tutti_inference_state *inference, bool finds_sites)
{
    size_t host_count = inference->host_count;
    clustering_state state = {
        .inference = inference,
        .finds_sites = finds_sites,
        .min_seconds_left = (1 - TIME_FRACTION) * inference->network->seconds_left,
        .members = tutti_inference_allocate(inference, host_count, sizeof(member)),
        .order = tutti_inference_allocate(inference, host_count, sizeof(int)),
        .pings = tutti_inference_allocate(inference, host_count, MAX_MATCHINGS_PER_ROUND / 2 * sizeof(tutti_delay))};

    int level_count = 0;
    while (state.members && state.order && state.pings && find_level(&state)) level_count++;

    free(state.members);
    free(state.order);
    free(state.pings);
    return level_count > 0;
}

bool tutti_latency_find_sites(tutti_inference_state *state)
{
    return find_levels(state, true);
}

bool tutti_latency_find_racks(tutti_inference_state *state)
{
    if (state->host_count < TUTTI_MIN_FABRIC_HOSTS || state->max_round_trip >= TUTTI_LONG_ROUND_TRIP) return false;
    return find_levels(state, false);
}
