/* Writes and groups map output. A key or a value is stored as its length in LEB128, followed by its bytes. */
#include "coded/runtime/shuffle/emitter.h"

#include "util/large_allocation.h"

#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

static void append_bytes(tutti_emitter *emitter, int rank, const void *data, size_t bytes)
{
    tutti_map_output *part = &emitter->parts[rank];
    if (emitter->status || !bytes) return;
    if (bytes > part->capacity - part->bytes) {
        if (bytes > PTRDIFF_MAX || !tutti_reserve(&part->data, &part->capacity, part->bytes + bytes, 1)) {
            emitter->status =
                tutti_fail(&emitter->error, TUTTI_NO_MEMORY, "out of memory for the map output; use more hosts");
            return;
        }
        tutti_prefer_huge_pages(part->data);
    }

    memcpy(part->data + part->bytes, data, bytes);
    part->bytes += bytes;
}

static void append_field(tutti_emitter *emitter, int rank, const void *data, size_t bytes)
{
    unsigned char header[10];
    size_t last = 0;
    size_t remainder = bytes;
    while (remainder > 0x7f) {
        header[last] = (remainder & 0x7f) | 0x80;
        remainder >>= 7;
        last++;
    }
    header[last] = remainder;

    append_bytes(emitter, rank, header, last + 1);
    append_bytes(emitter, rank, data, bytes);
}

/* Returns the field at `*cursor`, and advances `*cursor` past it. */
static tutti_bytes read_field(const unsigned char **cursor)
{
    const unsigned char *position = *cursor;
    size_t bytes = 0;
    bool has_more = true;
    for (int shift = 0; has_more; shift += 7) {
        bytes |= (size_t)(*position & 0x7f) << shift;
        has_more = *position & 0x80;
        position++;
    }

    *cursor = position + bytes;
    return (tutti_bytes){position, bytes};
}

void tutti_emit(tutti_emitter *emitter, const void *key, size_t key_bytes, const void *value, size_t value_bytes)
{
    if (!emitter->is_keyed)
        emitter->status = tutti_fail(&emitter->error, TUTTI_INVALID, "tutti_emit needs a job with `reduce`");

    /* The high bits of the hash choose the rank, because the low bits index `table`. */
    uint64_t high_bits = XXH3_64bits(key, key_bytes) >> 32;
    int rank = (int)(high_bits * emitter->rank_count >> 32);
    append_field(emitter, rank, key, key_bytes);
    append_field(emitter, rank, value, value_bytes);
}

void tutti_emit_bytes(tutti_emitter *emitter, int rank, const void *data, size_t bytes)
{
    if (emitter->is_keyed)
        emitter->status =
            tutti_fail(&emitter->error, TUTTI_INVALID, "tutti_emit_bytes needs a job with `reduce_bytes`");
    else if (rank < 0 || rank >= emitter->rank_count)
        emitter->status =
            tutti_fail(&emitter->error, TUTTI_INVALID, "map emitted to rank %d of %d", rank, emitter->rank_count);
    else
        append_bytes(emitter, rank, data, bytes);
}

typedef struct {
    tutti_bytes key;
    size_t count, end; /* its number of values, and the index in `values` after the last one stored */
} key_group;

typedef struct {
    size_t pair_count, key_count, mask;
    size_t *table; /* open addressing, sized once from `pair_count`; 1 + an index into `groups`, or 0 */
    key_group *groups;
    tutti_bytes *values; /* group after group */
} grouping_state;

static key_group *find_or_add_group(grouping_state *state, tutti_bytes key)
{
    size_t slot = XXH3_64bits(key.data, key.bytes) & state->mask;
    while (state->table[slot]) {
        key_group *candidate = &state->groups[state->table[slot] - 1];
        if (candidate->key.bytes == key.bytes && !memcmp(candidate->key.data, key.data, key.bytes)) return candidate;
        slot = (slot + 1) & state->mask;
    }

    key_group *group = &state->groups[state->key_count];
    group->key = key;
    state->key_count++;
    state->table[slot] = state->key_count;
    return group;
}

typedef enum { COUNT_PAIRS, COUNT_VALUES, STORE_VALUES } scan_pass;

static void store_value(grouping_state *state, tutti_bytes key, tutti_bytes value)
{
    key_group *group = find_or_add_group(state, key);
    state->values[group->end] = value;
    group->end++;
}

static void scan_pairs(grouping_state *state, scan_pass pass, const tutti_bytes *parts, int batch_count)
{
    for (int batch = 0; batch < batch_count; batch++) {
        const unsigned char *start = parts[batch].data;
        const unsigned char *cursor = start;
        while ((size_t)(cursor - start) < parts[batch].bytes) {
            tutti_bytes key = read_field(&cursor);
            tutti_bytes value = read_field(&cursor);
            switch (pass) {
            case COUNT_PAIRS: state->pair_count++; break;
            case COUNT_VALUES: find_or_add_group(state, key)->count++; break;
            case STORE_VALUES: store_value(state, key, value); break;
            }
        }
    }
}

/* A counting sort of the values by key. Returns false without memory. */
static bool group_values(grouping_state *state, const tutti_bytes *parts, int batch_count)
{
    scan_pairs(state, COUNT_PAIRS, parts, batch_count);
    while (state->mask < state->pair_count + state->pair_count / 2) state->mask = 2 * state->mask + 1;
    state->table = tutti_allocate(state->mask + 1, sizeof *state->table);
    state->groups = tutti_allocate(state->pair_count, sizeof *state->groups);
    state->values = tutti_allocate(state->pair_count, sizeof *state->values);
    if (!state->table || !state->groups || !state->values) return false;

    scan_pairs(state, COUNT_VALUES, parts, batch_count);
    for (size_t i = 1; i < state->key_count; i++)
        state->groups[i].end = state->groups[i - 1].end + state->groups[i - 1].count;
    scan_pairs(state, STORE_VALUES, parts, batch_count);
    return true;
}

tutti_status tutti_reduce_by_key(const tutti_mapreduce_job *job, const tutti_bytes *parts, int batch_count,
                                 tutti_error *error)
{
    grouping_state state = {.mask = 1};
    tutti_status status = group_values(&state, parts, batch_count) ? TUTTI_OK : tutti_fail_memory(error);
    for (size_t i = 0; !status && i < state.key_count; i++) {
        const key_group *group = &state.groups[i];
        status = job->reduce(job->context, group->key, state.values + group->end - group->count, group->count, error);
    }

    free(state.table);
    free(state.groups);
    free(state.values);
    return status;
}
