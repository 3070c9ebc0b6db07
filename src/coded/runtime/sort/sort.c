/* tutti_sort: a sample sort of rows in memory, as a MapReduce job. A record is a row behind its key, which is encoded
 * so that it orders as unsigned bytes. */
#include "coded/runtime/shuffle/peers.h"
#include "coded/runtime/sort/radix_sort.h"
#include "coded/runtime/sort/splitters.h"
#include "util/large_allocation.h"
#include "util/random.h"

#include <limits.h>

typedef struct {
    const tutti_sort_input *input;
    tutti_peers peers;
    tutti_record_format format;
    uint64_t first_row, total_row_count; /* over all ranks */
    char *key;                           /* scratch for one encoded key */
    tutti_splitters splitters;
    tutti_sort_output output;
} sort_state;

static uint64_t load_number(const void *source, size_t bytes)
{
    uint64_t bits = 0;
    size_t offset = __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__ ? 0 : sizeof bits - bytes;
    memcpy((char *)&bits + offset, source, bytes);
    return bits;
}

/* As in NumPy, both zeros are equal, and every NaN is larger than infinity. */
static uint64_t encode_float(uint64_t bits, size_t bytes)
{
    static constexpr uint64_t infinities[] = {[2] = 0x7c00, [4] = 0x7f800000, [8] = 0x7ff0000000000000};
    uint64_t sign = UINT64_C(1) << (8 * bytes - 1);
    uint64_t magnitude = bits & (sign - 1);
    if (magnitude > infinities[bytes]) return UINT64_MAX;
    return bits & sign ? sign - magnitude : sign + magnitude;
}

static tutti_record encode_key(const sort_state *state, size_t row)
{
    const tutti_sort_input *input = state->input;
    const char *key = (const char *)input->keys + row * input->key_bytes;
    if (input->key_type == TUTTI_KEY_BYTES) return (tutti_record){key, input->key_bytes, state->first_row + row};

    uint64_t bits = load_number(key, input->key_bytes);
    if (input->key_type == TUTTI_KEY_SIGNED) bits ^= UINT64_C(1) << (8 * input->key_bytes - 1);
    if (input->key_type == TUTTI_KEY_FLOAT) bits = encode_float(bits, input->key_bytes);
    for (size_t i = 0; i < input->key_bytes; i++) state->key[input->key_bytes - 1 - i] = (char)(bits >> 8 * i);
    return (tutti_record){state->key, input->key_bytes, state->first_row + row};
}

/* Each sample is at a random position in its share of the input, so that a periodic input cannot alias with them. */
static void sample_keys(const sort_state *state)
{
    size_t sample_count = state->splitters.stretch_count * TUTTI_STRETCH_SAMPLES;
    tutti_random random = {sample_count};
    for (size_t index = 0; index < sample_count; index++) {
        size_t first = tutti_partition_get_offset(state->total_row_count, sample_count, index);
        size_t end = tutti_partition_get_offset(state->total_row_count, sample_count, index + 1);
        if (first == end) continue;

        size_t position = first + tutti_random_next(&random) % (end - first);
        if (position >= state->first_row && position - state->first_row < state->input->row_count)
            tutti_splitters_add_sample(&state->splitters, index, encode_key(state, position - state->first_row));
    }
}

static tutti_status emit_rows(void *context, int, int, tutti_emitter *emitter, tutti_error *)
{
    const sort_state *state = context;
    const tutti_sort_input *input = state->input;
    for (size_t row = 0; row < input->row_count; row++) {
        tutti_record key = encode_key(state, row);
        int rank = tutti_splitters_find_rank(&state->splitters, key);
        tutti_emit_bytes(emitter, rank, key.data, key.bytes);
        tutti_emit_bytes(emitter, rank, (const char *)input->rows + row * input->row_bytes, input->row_bytes);
    }
    return TUTTI_OK;
}

static tutti_status sort_range(void *context, const tutti_bytes *parts, int batch_count, tutti_error *error)
{
    sort_state *state = context;
    size_t row_bytes = state->input->row_bytes;
    size_t count;
    tutti_sort_entry *entries = tutti_radix_sort(&state->format, parts, batch_count, &count);
    char *rows = entries ? tutti_allocate_large(count * row_bytes) : nullptr;
    for (size_t i = 0; rows && i < count; i++) {
        tutti_sort_prefetch(entries, count, i);
        memcpy(rows + i * row_bytes, entries[i].record + state->format.key_bytes, row_bytes);
    }

    free(entries);
    state->output = (tutti_sort_output){rows, count};
    return rows ? TUTTI_OK : tutti_fail_memory(error);
}

static tutti_status check_input(const tutti_sort_input *input, tutti_error *error)
{
    size_t bytes = input->key_bytes;
    bool is_number_size = bytes == 2 || bytes == 4 || bytes == 8 || (bytes == 1 && input->key_type != TUTTI_KEY_FLOAT);
    if ((unsigned)input->key_type > TUTTI_KEY_FLOAT) return tutti_fail(error, TUTTI_INVALID, "key_type is unknown");
    if (!bytes || bytes > INT_MAX || (input->key_type != TUTTI_KEY_BYTES && !is_number_size))
        return tutti_fail(error, TUTTI_INVALID, "keys of this type cannot have %zu bytes", bytes);
    if (input->row_count && (!input->keys || !input->rows))
        return tutti_fail(error, TUTTI_INVALID, "%zu rows are to be sorted, but `keys` or `rows` is NULL",
                          input->row_count);
    return TUTTI_OK;
}

static tutti_status choose_splitters(sort_state *state, tutti_error *error)
{
    const tutti_sort_input *input = state->input;
    uint64_t shared[] = {input->key_type, input->key_bytes, input->row_bytes};
    tutti_status status =
        tutti_peers_check_equal(&state->peers, shared, TUTTI_COUNT(shared), "key_type, key_bytes and row_bytes", error);
    if (status) return status;

    uint64_t row_count = input->row_count;
    MPI_Scan(&row_count, &state->first_row, 1, MPI_UINT64_T, MPI_SUM, state->peers.comm);
    MPI_Allreduce(&row_count, &state->total_row_count, 1, MPI_UINT64_T, MPI_SUM, state->peers.comm);
    state->first_row -= row_count;

    status = check_input(input, error);
    if (!status) status = tutti_splitters_begin(&state->splitters, state->format, state->peers.rank_count, error);
    if (!status) sample_keys(state);
    return tutti_splitters_choose(&state->splitters, state->peers.comm, status, error);
}

tutti_status tutti_sort(MPI_Comm comm, const tutti_sort_input *input, tutti_sort_output *output,
                        tutti_shuffle_report *report, tutti_error *error)
{
    char key[sizeof(uint64_t)];
    tutti_error cause;
    sort_state state = {.input = input,
                        .format = {.record_bytes = input->key_bytes + input->row_bytes, .key_bytes = input->key_bytes},
                        .key = key};
    tutti_mapreduce_job job = {.context = &state, .map = emit_rows, .reduce_bytes = sort_range};

    tutti_status status = tutti_peers_create(&state.peers, comm, &cause);
    if (!status) status = choose_splitters(&state, &cause);
    if (!status) status = tutti_mapreduce(comm, &job, report, &cause);
    tutti_splitters_free(&state.splitters);
    tutti_peers_free(&state.peers);

    if (status) tutti_sort_output_free(&state.output);
    *output = state.output;
    return status ? tutti_fail(error, status, "%s", cause.message) : TUTTI_OK;
}

void tutti_sort_output_free(tutti_sort_output *output)
{
    free(output->rows);
    *output = (tutti_sort_output){};
}
