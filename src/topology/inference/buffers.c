/* Finding shallow buffers. Growing bursts converge on one link until packets are lost. The slowest host represents all
 * hosts, and the slowest uplink all uplinks. */
#include "topology/inference/inference_state.h"

#include <math.h>

constexpr int MIN_BURST_BYTES = 32 << 10;
constexpr int MAX_BURST_BYTES = 2 << 20;
constexpr int MAX_SENDERS = 32;
constexpr double BURST_GROWTH = 1.5;
constexpr double MAX_BURST_SECONDS = 0.1;
constexpr double VALIDATION_BURST_SECONDS = 0.02;
constexpr double STALL_SECONDS = 0.08;      /* well above a busy CPU's delays, and below TCP's retransmission timeout */
constexpr double RECOVERY_SECONDS = 0.45;   /* what a packet loss may cost */
constexpr double MIN_QUEUED_FRACTION = 0.5; /* of a burst; the rest leaves before its last byte arrives */

typedef enum { BURST_SKIPPED, BURST_DELIVERED, BURST_LOST_PACKETS, BURST_STALLED } burst_result;

/* The senders are the nearest hosts outside the node `target`, so that no other link slows the burst. */
static void add_burst(tutti_inference_state *state, int target, int bytes)
{
    const tutti_node *nodes = state->layout.node;
    const tutti_node *ancestor = &nodes[nodes[target].parent];
    while (ancestor->parent >= 0 && ancestor->host_count - nodes[target].host_count < 2)
        ancestor = &nodes[ancestor->parent];
    int sender_count = MIN(ancestor->host_count - nodes[target].host_count, MAX_SENDERS);

    tutti_probe_endpoint receiver = {.node = target};
    int added_count = 0;
    for (int host = ancestor->first_host; added_count < sender_count; host++) {
        if (tutti_node_has_host(&nodes[target], host)) continue;
        int to = tutti_traffic_pick_host(state, &receiver);
        tutti_inference_add_flow(state, nodes[host].host_vertex, to, bytes / (double)sender_count);
        added_count++;
    }
}

/* Returns whether a flow from `first_flow` on took far longer than its path needs for the whole burst, which means that
 * its sender waited for a retransmission timeout. */
static bool has_stalled(const tutti_inference_state *state, int first_flow, int burst_bytes)
{
    const int *host_of = state->layout.host_of;
    for (int i = first_flow; i < state->flow_count; i++) {
        const tutti_probe_flow *flow = &state->flows[i];
        tutti_link path = tutti_layout_get_path(&state->layout, host_of[flow->from], host_of[flow->to]);
        if (state->samples[i].mean_round_trip > burst_bytes / path.rate + state->max_round_trip + STALL_SECONDS)
            return true;
    }
    return false;
}

static burst_result send_burst(tutti_inference_state *state, int target, int bytes)
{
    if (state->network->seconds_left < RECOVERY_SECONDS) return BURST_SKIPPED;

    int first_flow = state->flow_count;
    int earlier_lossy_rounds = state->network->lossy_round_count;
    add_burst(state, target, bytes);
    if (!tutti_inference_run_round(state, "filling buffers", 0)) return BURST_SKIPPED;

    if (has_stalled(state, first_flow, bytes)) return BURST_STALLED;
    return state->network->lossy_round_count > earlier_lossy_rounds ? BURST_LOST_PACKETS : BURST_DELIVERED;
}

static double estimate_buffer_bytes(double max_delivered_bytes)
{
    return 1024 * floor(MIN_QUEUED_FRACTION * max_delivered_bytes / 1024);
}

/* Returns the bytes that the link of `target` can queue, or 0 if it loses nothing. A loss without a stall may be
 * chance, so it counts only if the next burst has one too. If `is_lossy`, a burst that there is no time for counts as
 * lost. */
static double measure_buffer(tutti_inference_state *state, int target, bool is_lossy)
{
    double max_bytes = MIN(MAX_BURST_BYTES, state->layout.node[target].link.rate * MAX_BURST_SECONDS);
    double max_delivered_bytes = MIN_BURST_BYTES / BURST_GROWTH;
    burst_result previous_result = BURST_DELIVERED;
    for (int bytes = MIN_BURST_BYTES; bytes <= max_bytes; bytes = (int)(bytes * BURST_GROWTH)) {
        burst_result result = send_burst(state, target, bytes);
        if (result == BURST_SKIPPED) return is_lossy ? estimate_buffer_bytes(max_delivered_bytes) : 0;

        bool is_second_loss = result == BURST_LOST_PACKETS && previous_result == BURST_LOST_PACKETS;
        if (result == BURST_STALLED || is_second_loss) return estimate_buffer_bytes(max_delivered_bytes);
        if (result == BURST_DELIVERED) max_delivered_bytes = bytes;
        previous_result = result;
    }
    return 0;
}

/* Returns the last of the slowest nodes in [first, end). */
static int find_slowest_node(const tutti_node *nodes, int first, int end)
{
    int slowest = first;
    for (int node = first; node < end; node++)
        if (nodes[node].link.rate <= nodes[slowest].link.rate) slowest = node;
    return slowest;
}

/* Gives the nodes in [first, end) the buffer of the slowest one. */
static void measure_node_range(tutti_inference_state *state, int first, int end, bool is_lossy)
{
    if (first >= end) return;

    const tutti_node *nodes = state->layout.node;
    double buffer_bytes = measure_buffer(state, find_slowest_node(nodes, first, end), is_lossy);
    for (int node = first; node < end; node++) state->tree.vertices[nodes[node].vertex].link.buffer = buffer_bytes;
}

void tutti_buffers_measure(tutti_inference_state *state)
{
    if (state->status || !state->network->can_overflow) return;

    /* Very shallow buffers lose packets even in the rounds for the rates, whose timeouts then use up the time. */
    bool is_lossy = state->network->lossy_round_count > 1;
    measure_node_range(state, 0, state->host_count, is_lossy);
    measure_node_range(state, state->host_count, tutti_inference_get_root(state), is_lossy);
}

/* On a busy machine the senders of a burst do not start together, so an earlier measurement may have missed the loss.
 */
bool tutti_buffers_detect_packet_loss(tutti_inference_state *state)
{
    if (state->status || !state->network->can_overflow || state->host_count < 3) return false;

    int target = find_slowest_node(state->layout.node, 0, state->host_count);
    const tutti_link *link = &state->layout.node[target].link;
    int bytes = (int)MIN(MAX_BURST_BYTES / 2.0, link->rate * VALIDATION_BURST_SECONDS);
    if (isfinite(link->buffer) || bytes < MIN_BURST_BYTES) return false;

    state->uses_all_ranks = false;
    state->is_one_way = false;
    burst_result result = send_burst(state, target, bytes);
    if (result != BURST_LOST_PACKETS) return result == BURST_STALLED;

    result = send_burst(state, target, bytes);
    return result == BURST_LOST_PACKETS || result == BURST_STALLED;
}
