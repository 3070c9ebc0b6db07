/* Chooses splitters from samples. Each includes its position in the input, so equal keys spread over ranks like any
 * others. */
#include "coded/runtime/sort/splitters.h"

#include "transport/consensus.h"

#include <stdlib.h>

constexpr size_t MAX_SAMPLES_PER_RANK = 8192; /* makes the ranges equal within about 2% */
constexpr size_t MAX_TOTAL_SAMPLE_BYTES = 32 * TUTTI_MIB;
constexpr size_t MAX_KEY_BYTES = 112; /* in a sample; keys with this long a common prefix go to one rank */

typedef struct {
    uint64_t position;
    uint32_t key_bytes;
    uint32_t is_valid; /* 0 if the stretch had too few records */
    char key[];
} key_sample;

typedef struct {
    const char *data;
    size_t bytes;
    uint64_t position;
} sort_key;

static sort_key get_record_key(const tutti_record_format *format, tutti_record record)
{
    size_t bytes = format->record_bytes ? format->key_bytes : record.bytes - 1;
    if (bytes >= MAX_KEY_BYTES) return (sort_key){record.data + format->key_offset, MAX_KEY_BYTES, 0};
    return (sort_key){record.data + format->key_offset, bytes, record.position};
}

static sort_key get_sample_key(const key_sample *sample)
{
    return (sort_key){sample->key, sample->key_bytes, sample->position};
}

static int compare_keys(sort_key a, sort_key b)
{
    int order = memcmp(a.data, b.data, MIN(a.bytes, b.bytes));
    if (order) return order;
    if (a.bytes != b.bytes) return a.bytes < b.bytes ? -1 : 1;
    return (a.position > b.position) - (a.position < b.position);
}

/* Valid samples come first. */
static int compare_samples(const void *first, const void *second)
{
    const key_sample *a = first;
    const key_sample *b = second;
    if (a->is_valid != b->is_valid) return a->is_valid ? -1 : 1;
    return compare_keys(get_sample_key(a), get_sample_key(b));
}

static key_sample *get_sample(const tutti_splitters *splitters, size_t index)
{
    return (key_sample *)(splitters->samples + index * splitters->sample_bytes);
}

void tutti_splitters_add_sample(const tutti_splitters *splitters, size_t index, tutti_record record)
{
    sort_key record_key = get_record_key(&splitters->format, record);
    key_sample *destination = get_sample(splitters, index);
    *destination = (key_sample){record_key.position, (uint32_t)record_key.bytes, true};
    memcpy(destination->key, record_key.data, record_key.bytes);
}

tutti_status tutti_splitters_begin(tutti_splitters *splitters, tutti_record_format format, int rank_count,
                                   tutti_error *error)
{
    size_t key_bytes = format.record_bytes ? MIN(format.key_bytes, MAX_KEY_BYTES) : MAX_KEY_BYTES;
    size_t bytes = sizeof(key_sample) + roundup(key_bytes, sizeof(uint64_t));
    *splitters = (tutti_splitters){format, rank_count, .sample_bytes = bytes};
    if (rank_count == 1) return TUTTI_OK;

    size_t samples_per_rank = MIN(MAX_SAMPLES_PER_RANK, MAX_TOTAL_SAMPLE_BYTES / bytes / rank_count);
    splitters->stretch_count = MAX(1, samples_per_rank / TUTTI_STRETCH_SAMPLES) * rank_count;
    splitters->samples = tutti_allocate(splitters->stretch_count * TUTTI_STRETCH_SAMPLES, bytes);
    return splitters->samples ? TUTTI_OK : tutti_fail_memory(error);
}

/* Replaces the samples with evenly spaced ones, one for each rank. */
tutti_status tutti_splitters_choose(tutti_splitters *splitters, MPI_Comm comm, tutti_status status, tutti_error *error)
{
    size_t bytes = splitters->sample_bytes;
    size_t count = splitters->stretch_count * TUTTI_STRETCH_SAMPLES;
    char *chosen = tutti_allocate(splitters->rank_count, bytes);
    if (!status && !chosen) status = tutti_fail_memory(error);
    status = tutti_status_agree(comm, status, error);
    if (status || !count || !chosen) {
        free(chosen);
        return status;
    }

    MPI_Allreduce(MPI_IN_PLACE, splitters->samples, (int)(count * bytes / sizeof(uint64_t)), MPI_UINT64_T, MPI_BOR,
                  comm);
    qsort(splitters->samples, count, bytes, compare_samples);
    while (count && !get_sample(splitters, count - 1)->is_valid) count--;
    for (int rank = 0; rank < splitters->rank_count; rank++)
        memcpy(chosen + rank * bytes,
               get_sample(splitters, tutti_partition_get_offset(count, splitters->rank_count, rank)), bytes);

    free(splitters->samples);
    splitters->samples = chosen;
    return TUTTI_OK;
}

void tutti_splitters_free(tutti_splitters *splitters)
{
    free(splitters->samples);
}

/* A binary search whose only data-dependent step can be a conditional move. */
int tutti_splitters_find_rank(const tutti_splitters *splitters, tutti_record record)
{
    sort_key key = get_record_key(&splitters->format, record);
    int rank = 0;
    int candidate_count = splitters->rank_count;
    while (candidate_count > 1) {
        int half = candidate_count / 2;
        sort_key splitter = get_sample_key(get_sample(splitters, rank + half));
        rank += compare_keys(key, splitter) < 0 ? 0 : half;
        candidate_count -= half;
    }
    return rank;
}
