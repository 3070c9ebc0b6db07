/* A direct-mapped cache. It holds no references, so nothing needs to be removed from it. */
#include "engine/shared_segments.h"

#include "engine/lock.h"
#include "transport/ring_set.h"
#include "util/random.h"

constexpr int ENTRY_COUNT = 256;

typedef struct {
    tutti_segment_key key;
    tutti_shared_data data;
} cache_entry;

uint64_t tutti_latest_run_number;
static cache_entry entries[ENTRY_COUNT];

static bool are_keys_equal(const tutti_segment_key *a, const tutti_segment_key *b)
{
    return a->run_number == b->run_number && a->first_step == b->first_step && a->offset == b->offset &&
           a->bytes == b->bytes;
}

bool tutti_shared_segment_begin_packet(const tutti_segment_key *key, int world_peer, const tutti_packet *header,
                                       char **unwritten_data)
{
    TUTTI_ASSERT_LOCKED();
    uint64_t hash = tutti_hash_mix(((uint64_t)key->first_step << 32) + key->offset);
    cache_entry *entry = &entries[hash % ENTRY_COUNT];
    if (!are_keys_equal(&entry->key, key)) *entry = (cache_entry){*key, {.bytes = key->bytes}};
    if (!tutti_packet_begin_shared(world_peer, header, &entry->data)) return false;

    *unwritten_data = entry->data.needs_writing ? entry->data.address : nullptr;
    return true;
}
