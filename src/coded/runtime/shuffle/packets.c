/* Builds one rank's multicast plan. */
#include "coded/runtime/shuffle/packets.h"

#include "coded/math/shuffle/subsets.h"

#include <stdlib.h>

constexpr int MAX_GROUP_SIZE = TUTTI_MAX_REPLICAS + 1;
static_assert(MAX_GROUP_SIZE - 1 <= TUTTI_MAX_TERMS, "a packet has a term for all members but one");

/* Returns how far `receiver` comes after `sender` in the cyclic depth-first order. */
static int get_ring_distance(const tutti_layout *layout, int sender, int receiver)
{
    return tutti_modulo(layout->position[receiver] - layout->position[sender], layout->rank_count);
}

/* Copies the non-empty terms to `chain`, in the order in which the packet visits them. Returns their count. */
static int build_chain(const tutti_layout *layout, int sender, const tutti_term *terms, int term_count,
                       tutti_term *chain)
{
    int length = 0;
    for (int i = 0; i < term_count; i++) {
        if (terms[i].bytes == 0) continue;

        int distance = get_ring_distance(layout, sender, terms[i].receiver);
        int index = length;
        while (index > 0 && get_ring_distance(layout, sender, chain[index - 1].receiver) > distance) {
            chain[index] = chain[index - 1];
            index--;
        }
        chain[index] = terms[i];
        length++;
    }
    return length;
}

void tutti_multicast_plan_add_packet(tutti_multicast_plan *plan, int sender, const tutti_term *terms, int term_count)
{
    bool has_memory =
        tutti_reserve(&plan->packets, &plan->packet_capacity, plan->packet_count + 1, sizeof *plan->packets) &&
        tutti_reserve(&plan->terms, &plan->term_capacity, plan->term_count + term_count, sizeof *terms);
    if (!has_memory) plan->is_out_of_memory = true;
    if (plan->is_out_of_memory) return;

    tutti_term *chain = plan->terms + plan->term_count;
    int length = build_chain(&plan->peers->layout, sender, terms, term_count, chain);
    int chain_index = 0;
    for (int i = 0; i < length; i++)
        if (chain[i].receiver == plan->peers->rank) chain_index = i + 1;
    bool is_on_chain = chain_index > 0 || sender == plan->peers->rank;
    if (length == 0 || !is_on_chain) return;

    tutti_multicast_packet packet = {.first_term = plan->term_count,
                                     .term_count = length,
                                     .chain_index = chain_index,
                                     .previous_rank = chain_index > 1 ? chain[chain_index - 2].receiver : sender,
                                     .next_rank = chain_index < length ? chain[chain_index].receiver : sender};
    for (int i = length - 1; i >= 0; i--) {
        packet.bytes = MAX(packet.bytes, chain[i].bytes);
        if (i == chain_index) packet.send_bytes = packet.bytes;
        if (i == chain_index - 1) packet.receive_bytes = packet.bytes;
    }

    plan->packets[plan->packet_count] = packet;
    plan->packet_count++;
    plan->term_count += length;
}

/* Removes up to `max_bytes` from the start of `term`, and returns them. */
static tutti_term remove_prefix(tutti_term *term, size_t max_bytes)
{
    tutti_term prefix = *term;
    prefix.bytes = MIN(max_bytes, term->bytes);
    if (prefix.bytes) term->data += prefix.bytes;
    term->bytes -= prefix.bytes;
    return prefix;
}

/* Each member sends one packet. A member's required term is split among the packets of all other members. */
static void add_xor_packets(tutti_multicast_plan *plan, tutti_term *required, int group_size)
{
    size_t required_bytes[MAX_GROUP_SIZE] = {};
    size_t packet_bytes[MAX_GROUP_SIZE];
    for (int k = 0; k < group_size; k++) required_bytes[k] = required[k].bytes;
    tutti_xor_compute_lengths(required_bytes, group_size, packet_bytes);

    for (int sender = 0; sender < group_size; sender++) {
        tutti_term terms[MAX_GROUP_SIZE];
        for (int k = 0; k < group_size; k++)
            terms[k] = remove_prefix(&required[k], k == sender ? 0 : packet_bytes[sender]);
        tutti_multicast_plan_add_packet(plan, required[sender].receiver, terms, group_size);
    }
}

/* Writes the other members that are the fewest links from `receiver` to `nearest`, and returns their count. */
static int find_nearest_members(const tutti_peers *peers, const int *members, int group_size, int receiver,
                                int *nearest)
{
    int count = 0;
    int min_distance = INT_MAX;
    for (int k = 0; k < group_size; k++) {
        int distance = tutti_peers_get_distance(peers, members[k], receiver);
        if (members[k] == receiver || distance > min_distance) continue;

        if (distance < min_distance) count = 0;
        min_distance = distance;
        nearest[count] = members[k];
        count++;
    }
    return count;
}

/* The nearest members send parts of `required` in proportion to their rates. No part boundary falls within a double,
 * whose copies may differ in rounding. */
static void add_plain_packets(tutti_multicast_plan *plan, const int *members, int group_size, tutti_term required)
{
    int senders[MAX_GROUP_SIZE];
    int sender_count = find_nearest_members(plan->peers, members, group_size, required.receiver, senders);

    double rates[MAX_GROUP_SIZE];
    double total_rate = 0;
    for (int i = 0; i < sender_count; i++) {
        rates[i] = tutti_peers_get_rate(plan->peers, senders[i], required.receiver);
        total_rate += rates[i];
    }

    double total_bytes = required.bytes;
    for (int i = 0; i < sender_count; i++) {
        size_t bytes = SIZE_MAX;
        if (i + 1 < sender_count)
            bytes = (size_t)(total_bytes * rates[i] / total_rate) / sizeof(double) * sizeof(double);
        tutti_term part = remove_prefix(&required, bytes);
        tutti_multicast_plan_add_packet(plan, senders[i], &part, 1);
    }
}

/* Sets `members` to `rank` and `others`, in ascending order. `others` numbers the ranks as if `rank` did not exist. */
static void list_members(int rank, const int *others, int other_count, int *members)
{
    int lower_count = 0;
    while (lower_count < other_count && others[lower_count] < rank) lower_count++;

    for (int k = 0; k < lower_count; k++) members[k] = others[k];
    members[lower_count] = rank;
    for (int k = lower_count; k < other_count; k++) members[k + 1] = others[k] + 1;
}

void tutti_multicast_plan_add_groups(tutti_multicast_plan *plan, tutti_route route, int group_size,
                                     tutti_group_terms_function *get_terms, void *context)
{
    if (group_size > plan->peers->rank_count) return;

    int others[MAX_GROUP_SIZE];
    tutti_subset_init(others, group_size - 1);
    do {
        int members[MAX_GROUP_SIZE];
        list_members(plan->peers->rank, others, group_size - 1, members);

        tutti_term required[MAX_GROUP_SIZE];
        for (int k = 0; k < group_size; k++) required[k] = (tutti_term){.receiver = members[k]};
        get_terms(context, members, group_size, required);

        if (route == TUTTI_ROUTE_XOR)
            add_xor_packets(plan, required, group_size);
        else
            for (int k = 0; k < group_size; k++) add_plain_packets(plan, members, group_size, required[k]);
    } while (tutti_subset_advance(others, group_size - 1, plan->peers->rank_count - 1));
}

void tutti_multicast_plan_free(tutti_multicast_plan *plan)
{
    free(plan->packets);
    free(plan->terms);
    free(plan->rows);
}
