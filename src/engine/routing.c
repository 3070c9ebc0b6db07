/* Two hash tables whose key is the call id. */
#include "engine/routing.h"

#include "engine/lock.h"
#include "transport/buffer_pool.h"

#include <string.h>

static tutti_hash_table routes, early_packets;

void tutti_route_add(tutti_packet_route *route, uint64_t call_id, struct tutti_execution *execution)
{
    TUTTI_ASSERT_LOCKED();
    *route = (tutti_packet_route){.entry.key = call_id, .execution = execution};
    tutti_hash_table_insert(&routes, &route->entry);
}

void tutti_route_remove(tutti_packet_route *route)
{
    TUTTI_ASSERT_LOCKED();
    tutti_hash_table_remove(&routes, &route->entry);
}

struct tutti_execution *tutti_route_find(uint64_t call_id)
{
    TUTTI_ASSERT_LOCKED();
    tutti_hash_entry *entry = tutti_hash_table_find(&routes, call_id);
    return entry ? TUTTI_CONTAINER_OF(entry, tutti_packet_route, entry)->execution : nullptr;
}

tutti_buffered_packet *tutti_packet_clone(const tutti_packet *packet)
{
    TUTTI_ASSERT_LOCKED();
    tutti_packet header = *packet;
    header.is_shared = false;
    tutti_buffered_packet *clone =
        tutti_pool_allocate(offsetof(tutti_buffered_packet, packet) + tutti_packet_get_size(&header));
    if (!clone) return nullptr;

    clone->packet = header;
    memcpy(tutti_packet_get_data(&clone->packet), tutti_packet_get_data(packet), packet->bytes);
    return clone;
}

bool tutti_early_packet_add(const tutti_packet *packet)
{
    tutti_buffered_packet *buffered = tutti_packet_clone(packet);
    if (!buffered) return false;

    buffered->entry.key = packet->call_id;
    tutti_hash_table_insert(&early_packets, &buffered->entry);
    return true;
}

tutti_buffered_packet *tutti_early_packet_find_next(uint64_t call_id, const tutti_buffered_packet *previous)
{
    TUTTI_ASSERT_LOCKED();
    if (early_packets.count == 0) return nullptr;

    tutti_hash_entry *entry =
        previous ? tutti_hash_entry_find_next(&previous->entry) : tutti_hash_table_find(&early_packets, call_id);
    return entry ? TUTTI_CONTAINER_OF(entry, tutti_buffered_packet, entry) : nullptr;
}

void tutti_early_packet_destroy(tutti_buffered_packet *buffered)
{
    TUTTI_ASSERT_LOCKED();
    tutti_hash_table_remove(&early_packets, &buffered->entry);
    tutti_pool_free(buffered);
}

/* The table returns the latest packet first. */
void tutti_early_packets_move(const tutti_packet_route *route, tutti_buffered_packet **list)
{
    TUTTI_ASSERT_LOCKED();
    while (early_packets.count > 0) {
        tutti_hash_entry *entry = tutti_hash_table_find(&early_packets, route->entry.key);
        if (!entry) return;

        tutti_hash_table_remove(&early_packets, entry);
        tutti_buffered_packet *buffered = TUTTI_CONTAINER_OF(entry, tutti_buffered_packet, entry);
        buffered->next = *list;
        *list = buffered;
    }
}

static void free_early_packet(tutti_hash_entry *entry)
{
    tutti_pool_free(TUTTI_CONTAINER_OF(entry, tutti_buffered_packet, entry));
}

void tutti_routing_end(void)
{
    tutti_hash_table_clear(&early_packets, free_early_packet);
    tutti_hash_table_clear(&routes, nullptr);
}
