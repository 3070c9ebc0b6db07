/* Prepares the buffers of a random call, makes the call in each form, and checks its result. */
#include "mpi/random_call.h"

#include "collectives/signatures.h"
#include "device/placed_buffer.h"
#include "schedule/problem.h"
#include "util/random.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

constexpr int MAX_RANKS = 64;
constexpr int GAP = 0x5A5A5A5A;
constexpr int ALL_RANKS = -1;
constexpr uint32_t WORD_INCREMENT = 2654435761;

/* Blocks of 32-bit words in memory. */
typedef struct {
    int element_words;
    int stride;     /* from one element to the next, in elements */
    int is_swapped; /* the first two words of an element are in reverse order */
    int block_count;
    int counts[MAX_RANKS], displacements[MAX_RANKS], byte_displacements[MAX_RANKS];
    size_t word_count;
    uint32_t *memory, *expected, *initial;
    uint32_t *base; /* the address that is passed to MPI */
    MPI_Datatype type, types[MAX_RANKS];
    placed_buffer placed; /* `memory`, or its copy on a device */
} buffer;

struct call {
    tutti_random shared_random; /* the same on all ranks of the call */
    tutti_random local_random;
    tutti_collective collective;
    call_form form;
    int rank, rank_count, root, element_words, word_count;
    bool in_place, has_predefined_type, mixes_sizes, is_handled;
    uint64_t salt;
    buffer send, receive;
};

/* Each further word of the block is WORD_INCREMENT more than the previous one. */
static uint32_t get_first_word(const call *self, int from, int to)
{
    return (uint32_t)tutti_random_next(&(tutti_random){self->salt + from * 1000003u + to * 7919u});
}

static bool is_all_to_all(const call *self)
{
    const tutti_collective_traits *traits = &tutti_collectives[self->collective];
    return traits->shape == TUTTI_PAIRS && !traits->from_root && !traits->to_root;
}

/* Returns how many words go from rank `from` to rank `to`. */
static int count_block_words(const call *self, int from, int to)
{
    tutti_collective collective = self->collective;
    if (!tutti_collectives[collective].has_variable_blocks) return self->word_count;
    if (self->in_place && is_all_to_all(self) && from > to) return count_block_words(self, to, from);
    uint32_t hash =
        get_first_word(self, collective == TUTTI_REDUCE_SCATTER ? 0 : from, collective == TUTTI_ALLGATHERV ? 0 : to) >>
        8;
    if (hash % 4 == 0) return 0;

    int max_count = self->word_count / self->element_words * (hash % 4 == 3 ? 3 : 1);
    return (int)(hash / 4 % (max_count + 1)) * self->element_words;
}

static size_t get_word_index(const buffer *data, int block, int index)
{
    int word_in_element = index % data->element_words;
    if (data->is_swapped && word_in_element < 2) word_in_element = !word_in_element;
    return data->base - data->memory +
           ((long)data->displacements[block] + index / data->element_words) * data->stride * data->element_words +
           word_in_element;
}

static void add_strided_words(void *input, void *accumulator, int *count, MPI_Datatype *type)
{
    MPI_Aint lower_bound, extent;
    int size;
    MPI_Type_get_extent(*type, &lower_bound, &extent);
    MPI_Type_size(*type, &size);

    for (long element = 0; element < *count; element++)
        for (int i = 0; i < size / 4; i++)
            ((uint32_t *)accumulator)[element * extent / 4 + i] += ((uint32_t *)input)[element * extent / 4 + i];
}

/* `block_sizes` has the word count of each block. With `is_scattered`, blocks are in random order, with gaps. */
static buffer create_buffer(call *self, tutti_random *random, int block_count, const int *block_sizes,
                            bool is_scattered, bool needs_positive_stride)
{
    buffer data = {self->element_words, 1, 0, block_count, .type = MPI_UINT32_T};
    if (!self->has_predefined_type) {
        if (tutti_random_below(random, 2) && self->mixes_sizes) data.element_words = 1;
        data.stride = (int[]){1, 1, 2, needs_positive_stride ? 3 : -1}[tutti_random_below(random, 4)];
        data.is_swapped = data.element_words > 1 && tutti_random_below(random, 2);
        MPI_Datatype element;
        if (data.is_swapped)
            MPI_Type_create_indexed_block(3, 1, (int[]){1, 0, 2}, MPI_UINT32_T, &element);
        else
            MPI_Type_contiguous(data.element_words, MPI_UINT32_T, &element);
        MPI_Type_create_resized(element, 0, 4L * data.element_words * data.stride, &data.type);
        MPI_Type_commit(&data.type);
        MPI_Type_free(&element);
    }

    int order[MAX_RANKS], element_count = 0;
    tutti_random_permutation(random, order, block_count);
    for (int i = 0; i < block_count; i++) {
        int block = is_scattered ? order[i] : i;
        if (is_scattered) element_count += tutti_random_below(random, 2);
        data.displacements[block] = element_count;
        data.counts[block] = block_sizes[block] / data.element_words;
        element_count += data.counts[block];
    }

    data.word_count = ((size_t)element_count + 2) * abs(data.stride) * data.element_words;
    data.memory = malloc(3 * data.word_count * sizeof(uint32_t));
    memset(data.memory, GAP & 0xFF, 2 * data.word_count * sizeof(uint32_t));
    data.expected = data.memory + data.word_count;
    data.initial = data.expected + data.word_count;

    for (int block = 0; block < block_count; block++) {
        data.types[block] = data.type;
        data.byte_displacements[block] = 4 * data.displacements[block] * data.element_words * data.stride;
    }

    data.base = data.stride > 0 ? data.memory + data.element_words : data.expected - 2L * data.element_words;
    return data;
}

/* Writes an arithmetic sequence to `block` in `words`, which is one of the arrays of `data`. */
static void fill_block(const buffer *data, uint32_t *words, int block, int word_count, uint32_t first_word,
                       uint32_t increment)
{
    int element_words = data->element_words;
    long index_step = (long)data->stride * element_words;
    for (int word_in_element = 0; word_in_element < element_words; word_in_element++) {
        size_t index = get_word_index(data, block, word_in_element);
        for (int i = word_in_element; i < word_count; i += element_words) {
            words[index] = first_word + i * increment;
            index += index_step;
        }
    }
}

/* Sets the expected content of `block` to the words from rank `from` to rank `to`. With `is_input`, sets its actual
 * content too. */
static void set_block(buffer *data, const call *self, int block, int from, int to, bool is_input)
{
    int word_count = data->counts[block] * data->element_words;
    uint32_t first_word = get_first_word(self, from, to);
    fill_block(data, data->expected, block, word_count, first_word, WORD_INCREMENT);
    if (is_input) fill_block(data, data->memory, block, word_count, first_word, WORD_INCREMENT);
}

static void prepare_broadcast(call *self)
{
    self->receive = create_buffer(self, &self->local_random, 1, &self->word_count, false, self->form != BLOCKING);
    set_block(&self->receive, self, 0, self->root, ALL_RANKS, self->rank == self->root);
}

static void prepare_reduction(call *self)
{
    const tutti_collective_traits *traits = &tutti_collectives[self->collective];
    int block_count = traits->shape == TUTTI_VECTOR ? 1 : self->rank_count;
    int local_block = block_count > 1 ? self->rank : 0;
    int block_sizes[MAX_RANKS] = {0};

    for (int block = 0; block < block_count; block++) block_sizes[block] = count_block_words(self, 0, block);
    tutti_random repeated_random = self->shared_random;
    self->send = create_buffer(self, &self->shared_random, block_count, block_sizes, false, true);
    self->receive = create_buffer(self, &repeated_random, block_count, block_sizes, false, true);

    /* MPICH 4.0's native Reduce crashes in place on a root other than 0. */
    bool has_result = !traits->to_root || self->rank == self->root;
    self->in_place &= has_result && (!traits->to_root || !self->root);
    for (int block = 0; block < block_count; block++)
        set_block(self->in_place ? &self->receive : &self->send, self, block, self->rank, block, true);

    int term_count = traits->is_prefix ? self->rank + !traits->is_exclusive : self->rank_count;
    uint32_t sum = 0;
    for (int from = 0; from < term_count; from++) sum += get_first_word(self, from, local_block);
    if (has_result && term_count > 0)
        fill_block(&self->receive, self->receive.expected, 0, block_sizes[local_block], sum,
                   WORD_INCREMENT * term_count);
    if (!has_result) self->receive.base = nullptr;
#ifdef OPEN_MPI /* MPICH requires a receive buffer on rank 0 of an Exscan */
    if (term_count == 0 && !self->in_place) self->receive.base = nullptr;
#endif
}

static void prepare_exchange(call *self)
{
    const tutti_collective_traits *traits = &tutti_collectives[self->collective];
    bool is_allgather = traits->distributes;
    bool is_gather = traits->to_root;
    bool is_scatter = traits->from_root;
    bool is_root = self->rank == self->root;
    self->in_place &= (!is_gather && !is_scatter) || is_root;

    int send_block_count = is_allgather || is_gather ? 1 : self->rank_count;
    int receive_block_count = is_gather && !is_root ? 0 : self->rank_count;
    if (is_scatter) {
        send_block_count = is_root ? self->rank_count : 0;
        receive_block_count = self->in_place ? 0 : 1;
    } else if (self->in_place) {
        send_block_count = 0;
    }

    int send_sizes[MAX_RANKS] = {};
    int receive_sizes[MAX_RANKS] = {};
    for (int i = 0; i < send_block_count; i++)
        send_sizes[i] = count_block_words(self, self->rank, is_gather ? self->root : i);
    for (int i = 0; i < receive_block_count; i++)
        receive_sizes[i] = count_block_words(self, is_scatter ? self->root : i, self->rank);

    /* The native MPIs' trees, rings and copies mishandle negative extents. */
    bool is_in_place_alltoall = self->in_place && is_all_to_all(self);
    bool needs_positive_stride = !traits->has_variable_blocks || is_allgather || is_in_place_alltoall;
    self->send = create_buffer(self, &self->local_random, send_block_count, send_sizes,
                               traits->has_variable_blocks && !is_allgather && !is_gather, needs_positive_stride);

    /* MPICH's native Allgatherv hangs if extents differ between ranks. */
    bool needs_same_extent = self->collective == TUTTI_ALLGATHERV && !getenv("STRESS_MIXED_SIZES");
    self->receive =
        create_buffer(self, needs_same_extent ? &self->shared_random : &self->local_random, receive_block_count,
                      receive_sizes, traits->has_variable_blocks && !is_scatter, needs_positive_stride);

    for (int i = 0; i < send_block_count; i++) {
        int receiver = is_gather ? self->root : i;
        set_block(&self->send, self, i, self->rank, is_allgather ? ALL_RANKS : receiver, true);
    }
    for (int i = 0; i < receive_block_count; i++) {
        if (is_in_place_alltoall) set_block(&self->receive, self, i, self->rank, i, true);
        set_block(&self->receive, self, i, is_scatter ? self->root : i, is_allgather ? ALL_RANKS : self->rank,
                  self->in_place && i == self->rank);
    }
}

#ifndef TUTTI_NATIVE_INIT
#define INIT(Name, ...) MPI_Abort(comm, info != MPI_INFO_NULL)
#elif defined TUTTI_HAS_BCAST_INIT
#define INIT(Name, ...) MPI_##Name##_init(__VA_ARGS__)
#else
#define INIT(Name, ...) MPIX_##Name##_init(__VA_ARGS__)
#endif
#define CALL(name, Name, NAME)                                                                                         \
    case TUTTI_##NAME:                                                                                                 \
        if (self->form == BLOCKING) MPI_##Name(TUTTI_AS_BLOCKING(NAME, TUTTI_ARGUMENT));                               \
        if (self->form == NONBLOCKING) MPI_I##name(TUTTI_AS_NONBLOCKING(NAME, TUTTI_ARGUMENT));                        \
        if (self->form == PERSISTENT) INIT(Name, TUTTI_AS_PERSISTENT(NAME, TUTTI_ARGUMENT));                           \
        break;

/* The variables are named like the parameters in signatures.h. Arguments that MPI must ignore have invalid values. */
static void start_call(const call *self, MPI_Op op, MPI_Comm comm, MPI_Request *request)
{
    const buffer *send = &self->send, *receive = &self->receive;
    const tutti_collective_traits *traits = &tutti_collectives[self->collective];
    bool is_scatter = traits->from_root && traits->shape == TUTTI_PAIRS;
    bool has_byte_displacements = self->collective == TUTTI_ALLTOALLW;
    const void *sendbuf =
        self->in_place && !is_scatter ? MPI_IN_PLACE : placed_buffer_translate(&send->placed, send->base);
    void *recvbuf =
        self->in_place && is_scatter ? MPI_IN_PLACE : placed_buffer_translate(&receive->placed, receive->base);
    MPI_Datatype sendtype = send->block_count ? send->type : MPI_DATATYPE_NULL;
    MPI_Datatype recvtype = receive->block_count ? receive->type : MPI_DATATYPE_NULL;
    const MPI_Datatype *sendtypes = send->block_count ? send->types : nullptr;
    const MPI_Datatype *recvtypes = receive->types;
    const int *sendcounts = send->block_count ? send->counts : nullptr;
    const int *recvcounts = receive->block_count ? receive->counts : nullptr;
    const int *sdispls = has_byte_displacements ? send->byte_displacements : send->displacements;
    const int *rdispls = has_byte_displacements ? receive->byte_displacements : receive->displacements;
    int sendcount = send->counts[0];
    int recvcount = receive->counts[0];
    int root = self->root;
    MPI_Info info = MPI_INFO_NULL;

    switch (self->collective) {
        TUTTI_EACH_COLLECTIVE(CALL)
    default: break;
    }
}

static bool is_empty(const call *self)
{
    bool empty = true;
    for (int rank = 0; rank < self->rank_count; rank++) empty &= !count_block_words(self, rank, rank);
    return empty;
}

static void draw_call(call *self, int max_bytes)
{
    tutti_random *random = &self->shared_random;
    self->collective = tutti_random_below(random, TUTTI_COLLECTIVE_COUNT);

    /* On one rank, MPICH 4.0's native Allgatherv ignores the displacement. */
    if (self->rank_count == 1 && self->collective == TUTTI_ALLGATHERV) self->collective = TUTTI_ALLGATHER;

    /* On one rank, Open MPI treats the displacements of Alltoallw as element counts. */
    if (self->rank_count == 1 && self->collective == TUTTI_ALLTOALLW) self->collective = TUTTI_ALLTOALLV;

    const tutti_collective_traits *traits = &tutti_collectives[self->collective];
    self->root = tutti_random_below(random, self->rank_count);
    self->in_place = !tutti_random_below(random, 3) && self->collective != TUTTI_BCAST;

    /* A derived type needs a user-defined operation, which tutti takes only in a long blocking call. */
    self->has_predefined_type =
        tutti_random_below(random, traits->reduces ? 8 : 2) || (traits->reduces && self->form != BLOCKING);
    self->element_words = self->has_predefined_type ? 1 : 3;

    double scale = tutti_random_unit(random);
    bool may_take_user_operation = self->collective == TUTTI_REDUCE || self->collective == TUTTI_ALLREDUCE;
    if (may_take_user_operation && !self->has_predefined_type && scale > 0.5) scale = 0.9 + scale / 10;

    double block_count = traits->shape == TUTTI_VECTOR ? 1 : self->rank_count;
    self->word_count = ((int)pow(max_bytes / 4.0 / self->element_words / block_count + 2, scale) - (scale < 0.01)) *
                       self->element_words;
}

static void free_types(call *self)
{
    if (!self->has_predefined_type && self->send.memory && self->send.type != MPI_DATATYPE_NULL)
        MPI_Type_free(&self->send.type);
    if (!self->has_predefined_type && self->receive.memory && self->receive.type != MPI_DATATYPE_NULL)
        MPI_Type_free(&self->receive.type);
}

call *call_create(MPI_Comm comm, uint64_t seed, int max_bytes, call_form form, bool is_handled, MPI_Request *request)
{
#ifndef TUTTI_NATIVE_INIT
    is_handled &= form != PERSISTENT;
#endif
    call *self = calloc(1, sizeof *self);

    const char *kinds = getenv("STRESS_KINDS");
    uint64_t kind_count = kinds ? strtoull(kinds, nullptr, 10) : 0;
    *self = (call){{kind_count ? seed % kind_count : seed}, .form = form, .salt = seed};
    MPI_Comm_rank(comm, &self->rank);
    MPI_Comm_size(comm, &self->rank_count);
    self->local_random.state = seed * 31 + self->rank;
    self->mixes_sizes = comm == MPI_COMM_WORLD && getenv("STRESS_MIXED_SIZES");
    draw_call(self, max_bytes);

    bool reduces = tutti_collectives[self->collective].reduces;
    is_handled &= self->rank_count > 1 && !is_empty(self);
    if (!is_handled && form == PERSISTENT) self->form = NONBLOCKING;

    /* Open MPI's native Ialltoallw is wrong with negative extents, and in place so is its Ialltoallv. */
    if (!is_handled && form != BLOCKING && self->collective == TUTTI_ALLTOALLW) self->collective = TUTTI_ALLTOALLV;
    if (!is_handled && form != BLOCKING && self->collective == TUTTI_ALLTOALLV) self->in_place = false;
    self->mixes_sizes &= !reduces;

    if (self->collective == TUTTI_BCAST)
        prepare_broadcast(self);
    else if (!reduces)
        prepare_exchange(self);
    else if (self->collective != TUTTI_BARRIER)
        prepare_reduction(self);

    buffer *buffers[] = {&self->send, &self->receive};
    for (int i = 0; i < 2; i++) {
        size_t bytes = buffers[i]->word_count * sizeof(uint32_t);
        if (buffers[i]->memory) memcpy(buffers[i]->initial, buffers[i]->memory, bytes);
        buffers[i]->placed = placed_buffer_create(buffers[i]->memory, bytes, tutti_random_next(&self->local_random));
    }

    MPI_Op op = MPI_SUM;
    if (reduces && !self->has_predefined_type) MPI_Op_create(add_strided_words, true, &op);
    *request = MPI_REQUEST_NULL;
    start_call(self, op, comm, request);
    if (op != MPI_SUM) MPI_Op_free(&op);
    self->is_handled = is_handled;
    if (is_handled) free_types(self);
    return self;
}

bool call_is_handled(const call *self)
{
    return self->is_handled;
}

bool call_is_persistent(const call *self)
{
    return self->form == PERSISTENT;
}

static void check_buffer(buffer *data, const call *self)
{
    if (!data->memory) return;

    if (memcmp(data->memory, data->expected, data->word_count * sizeof(uint32_t)) != 0) {
        fprintf(stderr, "WRONG: %s in form %d, %d words, rank %d of %d, root %d, in place %d, stride %d\n",
                tutti_collectives[self->collective].name, self->form, self->word_count, self->rank, self->rank_count,
                self->root, self->in_place, data->stride);
        MPI_Abort(MPI_COMM_WORLD, 1);
    }

    memcpy(data->memory, data->initial, data->word_count * sizeof(uint32_t));
    placed_buffer_store(&data->placed);
}

/* MPI leaves unspecified the data after the result of an in-place Reduce_scatter. */
void call_check(call *self)
{
    const tutti_collective_traits *traits = &tutti_collectives[self->collective];
    buffer *receive = &self->receive;
    placed_buffer_load(&self->send.placed);
    placed_buffer_load(&receive->placed);

    if (traits->reduces && traits->shape == TUTTI_BLOCKS && self->in_place)
        for (int i = receive->counts[self->rank] * receive->element_words;
             i < receive->element_words *
                     (receive->displacements[self->rank_count - 1] + receive->counts[self->rank_count - 1]);
             i++)
            receive->expected[get_word_index(receive, 0, i)] = receive->memory[get_word_index(receive, 0, i)];

    check_buffer(&self->send, self);
    check_buffer(receive, self);
}

void call_free(call *self)
{
    free_types(self);
    placed_buffer_free(&self->send.placed);
    placed_buffer_free(&self->receive.placed);
    free(self->send.memory);
    free(self->receive.memory);
    free(self);
}
