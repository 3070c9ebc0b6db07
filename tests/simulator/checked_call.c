/* The value of an element follows from its sender, its receiver and its index, so each rank checks its result alone. */
#include "simulator/checked_call.h"

#include "collectives/signatures.h"
#include "comm/context.h"
#include "reduction/user_operation.h"
#include "simulator/choice_check.h"
#include "simulator/native_mpi.h"
#include "simulator/reference_sum.h"

#include <math.h>
#include <string.h>
#include <tutti/tutti.h>

enum { SENT, RECEIVED };
constexpr int UNTOUCHED = -1;

/* All ranks' blocks of a call have at most so many bytes, which keeps large jobs quick. */
constexpr size_t MAX_CALL_BYTES = 2 << 20;

/* The program frees no operation, so it needs no wrapper for that. */
[[gnu::constructor]] static void allow_user_operations(void)
{
    tutti_op_free_is_wrapped = true;
}

// NOLINTNEXTLINE(readability-non-const-parameter): MPI sets the signature
static void add_vectors(void *terms, void *sums, int *count, MPI_Datatype *type)
{
    sim_reduce(sums, terms, *count, *type, MPI_SUM);
}

static MPI_Op get_user_op(bool is_commutative)
{
    static MPI_Op ops[2];
    if (!ops[is_commutative]) PMPI_Op_create(add_vectors, is_commutative, &ops[is_commutative]);
    return ops[is_commutative];
}

/* In a quarter of the calls, the ranks disagree. */
static bool claims_to_commute(const checked_call *call)
{
    return call->shape % 4 == 1 ? call->rank % 2 : call->shape % 4 != 0;
}

static const tutti_collective_traits *get_kind(const checked_call *call)
{
    return &tutti_collectives[call->collective];
}

static size_t get_element_bytes(const checked_call *call)
{
    return call->has_doubles ? sizeof(double) : sizeof(int);
}

/* A third of the varying blocks is empty. An all-to-all in place has the same count in both directions. */
static int get_pair_count(const checked_call *call, int from, int to)
{
    const tutti_collective_traits *kind = get_kind(call);
    if (!kind->has_variable_blocks) return call->count;
    if (kind->shape == TUTTI_BLOCKS) from = to = kind->reduces ? to : from;

    bool is_mirrored = call->is_in_place && !kind->is_rooted && from > to;
    int pair_index = is_mirrored ? to * SIM_MAX_RANKS + from : from * SIM_MAX_RANKS + to;
    tutti_random hash = {call->shape + (uint64_t)pair_index};
    return tutti_random_below(&hash, 3) == 0 ? 0 : 1 + tutti_random_below(&hash, call->count);
}

void checked_call_draw(checked_call *call, MPI_Comm comm, uint64_t shape)
{
    tutti_random random = {shape};
    call->comm = comm;
    call->shape = shape;
    PMPI_Comm_rank(comm, &call->rank);
    PMPI_Comm_size(comm, &call->rank_count);
    call->collective = tutti_random_below(&random, TUTTI_COLLECTIVE_COUNT);
    call->root = get_kind(call)->is_rooted ? tutti_random_below(&random, call->rank_count) : 0;
    call->has_doubles = tutti_random_below(&random, 2);
    call->count_change = 0;

    bool allows_in_place = call->collective != TUTTI_BCAST && call->collective != TUTTI_BARRIER &&
                           (!get_kind(call)->is_rooted || call->rank == call->root);
    call->is_in_place = tutti_random_below(&random, 4) == 0 && allows_in_place;

    size_t block_count = get_kind(call)->shape == TUTTI_VECTOR ? 1 : call->rank_count;
    size_t max_bytes = MIN(MAX_SIDE_BYTES, MAX_CALL_BYTES / call->rank_count) / block_count;
    int count = 1 + tutti_random_below(&random, 1 << tutti_random_below(&random, 17));

    /* tutti runs only long calls with a user's operation. */
    bool may_have_user_op = call->collective == TUTTI_REDUCE || call->collective == TUTTI_ALLREDUCE;
    call->has_user_op = tutti_random_below(&random, 5) == 0 && may_have_user_op;
    if (call->has_user_op) count = (int)(MAX_SIDE_BYTES / get_element_bytes(call)) - count % 5000;
    call->count = MIN(count, (int)MAX(max_bytes / get_element_bytes(call), 1));

    int *totals = call->total_counts;
    totals[SENT] = 0;
    totals[RECEIVED] = 0;
    for (int peer = 0; peer < call->rank_count; peer++) {
        call->counts[SENT][peer] = get_pair_count(call, call->rank, peer);
        call->counts[RECEIVED][peer] = get_pair_count(call, peer, call->rank);
        call->types[peer] = call->has_doubles ? MPI_DOUBLE : MPI_INT;
        for (int side = SENT; side <= RECEIVED; side++) {
            call->offsets[side][peer] = totals[side];
            call->byte_offsets[side][peer] = totals[side] * (int)get_element_bytes(call);
            totals[side] += call->counts[side][peer];
        }
    }
}

static bool has_block_for_each_receiver(const checked_call *call)
{
    const tutti_collective_traits *kind = get_kind(call);
    return kind->shape == TUTTI_PAIRS ? !kind->to_root : kind->shape == TUTTI_BLOCKS && kind->reduces;
}

/* Other communicators may lack an id, and then the native MPI adds. */
static bool has_inexact_terms(const checked_call *call)
{
    const tutti_collective_traits *kind = get_kind(call);
    bool is_plain_sum = kind->reduces && !kind->is_prefix && !call->has_user_op;
    return is_plain_sum && call->has_doubles && call->comm == MPI_COMM_WORLD && call->salt % 2;
}

/* A sum's bits depend on the order of these terms. One in 16 is far greater than the rest, and some are zeros. */
static double get_inexact_term(const checked_call *call, int from, int to, int index)
{
    int block = has_block_for_each_receiver(call) ? to : 0;
    tutti_random hash = {(((uint64_t)call->salt << 20 | index) * SIM_MAX_RANKS + from) * SIM_MAX_RANKS + block};
    bool is_in_piece = index / 37 % call->rank_count == from;
    if (call->salt % 3 == 0 && !is_in_piece) return 0;

    double term = tutti_random_unit(&hash) / 3 + 0.5;
    return tutti_random_below(&hash, 16) == 0 ? -1000 * term : term;
}

/* Linear in `from`, so that a sum over the senders has a closed form. A third of the calls has runs of zeros. */
static double get_value(const checked_call *call, double from, int to, int index)
{
    if (has_inexact_terms(call)) return get_inexact_term(call, (int)from, to, index);

    bool is_in_zero_run = call->salt % 3 == 0 && (index + call->salt) / 37 % 3 != 0;
    if (is_in_zero_run) return 0;

    return 3 * from + 7 * (has_block_for_each_receiver(call) ? to : 0) + index % 1009 + call->salt;
}

static void store(const checked_call *call, char *buffer, int index, double value)
{
    if (call->has_doubles)
        ((double *)buffer)[index] = value;
    else
        ((int *)buffer)[index] = (int)value;
}

static int get_received_count(const checked_call *call)
{
    const tutti_collective_traits *kind = get_kind(call);
    if (kind->reduces || kind->from_root) return call->counts[RECEIVED][call->root];
    return call->total_counts[RECEIVED];
}

static int get_sent_count(const checked_call *call)
{
    if (!has_block_for_each_receiver(call)) return call->counts[SENT][call->root];
    return call->total_counts[SENT];
}

/* The sender of the block at the end of the output. */
static int get_last_sender(const checked_call *call)
{
    return get_kind(call)->from_root ? call->root : call->rank_count - 1;
}

/* The count stays above zero, because a rank with nothing to receive may leave the call out. */
void checked_call_draw_count_change(checked_call *call, bool may_truncate, tutti_random *random)
{
    const tutti_collective_traits *kind = get_kind(call);
    bool has_private_counts = kind->from_root || (kind->shape == TUTTI_PAIRS && kind->has_variable_blocks);
    bool is_receiver = !kind->to_root || call->rank == call->root;
    int sent_count = call->counts[RECEIVED][get_last_sender(call)];
    if (!has_private_counts || !is_receiver || call->is_in_place) return;
    if (get_last_sender(call) == call->rank || sent_count == 0) return;

    if (may_truncate && tutti_random_below(random, 2))
        call->count_change = -(int)tutti_random_below(random, sent_count);
    else
        call->count_change = tutti_random_below(random, MAX_SIDE_BYTES / sizeof(double));
}

static bool has_input_in_output(const checked_call *call)
{
    if (call->collective == TUTTI_BCAST) return call->rank == call->root;
    return call->is_in_place && !get_kind(call)->from_root;
}

/* The index of the first element of the output that the call must not write. */
static int get_guard_index(const checked_call *call)
{
    if (call->is_in_place && get_kind(call)->from_root) return 0;
    if (call->is_in_place && get_kind(call)->reduces) return get_sent_count(call);
    if (tutti_collective_omits_rank(call->collective, call->rank)) return 0;
    return get_received_count(call) + MIN(call->count_change, 0);
}

void checked_call_fill(checked_call *call, int salt)
{
    call->salt = salt;
    int output_count = get_guard_index(call) + 1;
    for (int i = 0; i < output_count; i++) store(call, call->output.host, i, UNTOUCHED);

    char *input = has_input_in_output(call) ? call->output.host : call->input.host;
    bool is_personal = has_block_for_each_receiver(call);
    int block_offset = call->is_in_place && !get_kind(call)->reduces ? call->offsets[RECEIVED][call->rank] : 0;
    for (int to = is_personal ? 0 : call->root; to < (is_personal ? call->rank_count : call->root + 1); to++) {
        int offset = is_personal ? call->offsets[SENT][to] : block_offset;
        for (int i = 0; i < call->counts[SENT][to]; i++)
            store(call, input, offset + i, get_value(call, call->rank, to, i));
    }

    call_buffer_store(&call->input, get_sent_count(call) * get_element_bytes(call));
    call_buffer_store(&call->output, output_count * get_element_bytes(call));
}

#define MAKE_CALL(name, Name, NAME)                                                                                    \
    case TUTTI_##NAME:                                                                                                 \
        if (form == TUTTI_BLOCKING) return tutti_##name(TUTTI_AS_BLOCKING(NAME, TUTTI_ARGUMENT));                      \
        if (form == TUTTI_NONBLOCKING) return tutti_i##name(TUTTI_AS_NONBLOCKING(NAME, TUTTI_ARGUMENT));               \
        return tutti_##name##_init(TUTTI_AS_PERSISTENT(NAME, TUTTI_ARGUMENT));

/* Returns an MPI error code. The variables have the names that signatures.h gives the parameters. */
static int call_api(checked_call *call, tutti_form form, bool has_negative_counts)
{
    bool has_byte_offsets = call->collective == TUTTI_ALLTOALLW;
    void *sendbuf = call->input.address, *recvbuf = call->output.address;
    if (call->is_in_place && !has_negative_counts) *(get_kind(call)->from_root ? &recvbuf : &sendbuf) = MPI_IN_PLACE;

    memcpy(call->receive_counts, call->counts[get_kind(call)->reduces ? SENT : RECEIVED],
           call->rank_count * sizeof(int));
    call->receive_counts[get_last_sender(call)] += call->count_change;

    int root = call->root;
    int sendcount = has_negative_counts ? -1 : call->counts[SENT][root];
    int recvcount = has_negative_counts ? -1 : call->receive_counts[root];
    const int *sendcounts = call->counts[SENT];
    const int *recvcounts = call->receive_counts;
    const int *sdispls = has_byte_offsets ? call->byte_offsets[SENT] : call->offsets[SENT];
    const int *rdispls = has_byte_offsets ? call->byte_offsets[RECEIVED] : call->offsets[RECEIVED];
    MPI_Datatype sendtype = call->types[0], recvtype = sendtype;
    const MPI_Datatype *sendtypes = call->types, *recvtypes = call->types;
    MPI_Op op = call->has_user_op ? get_user_op(claims_to_commute(call)) : MPI_SUM;
    MPI_Comm comm = call->comm;
    MPI_Info info = MPI_INFO_NULL;
    MPI_Request *request = &call->request;

    switch (call->collective) {
        TUTTI_EACH_COLLECTIVE(MAKE_CALL)
    default: return MPI_ERR_INTERN;
    }
}

/* A Bcast's receiver that passes another count may select for that count, and then follows the root. */
void checked_call_make(checked_call *call, tutti_form form)
{
    int expected_error = call->count_change < 0 ? MPI_ERR_TRUNCATE : MPI_SUCCESS;
    int mpi_error = call_api(call, form, false);
    if (mpi_error != expected_error)
        sim_fail("%s has returned error %d, expected %d", get_kind(call)->name, mpi_error, expected_error);
    if (call->collective != TUTTI_BCAST || call->count_change == 0) choice_check_compare(call->comm, call->call_index);
}

void checked_call_make_invalid(checked_call *call)
{
    if (!call_api(call, TUTTI_BLOCKING, true)) sim_fail("%s has accepted a negative count", get_kind(call)->name);
}

bool checked_call_is_buffered(const checked_call *call)
{
    size_t block_count = call->collective == TUTTI_REDUCE ? 1 : call->rank_count;
    return get_kind(call)->to_root && block_count * call->count * get_element_bytes(call) <= SIM_SHORT_BYTES;
}

bool checked_call_is_idle(const checked_call *call)
{
    const tutti_collective_traits *kind = get_kind(call);
    if (!kind->is_rooted || !kind->has_variable_blocks || call->rank == call->root) return false;
    return call->counts[kind->to_root ? SENT : RECEIVED][call->root] == 0;
}

static void verify_element(const checked_call *call, int index, double expected)
{
    const void *output = call->output.host;
    double found = call->has_doubles ? ((const double *)output)[index] : ((const int *)output)[index];
    if (found == expected) return;
    sim_fail("%s of %d elements on %d ranks: element %d is %.17g, expected %.17g", get_kind(call)->name, call->count,
             call->rank_count, index, found, expected);
}

/* The reference takes time quadratic in the ranks, so it is computed for a sample of the elements. */
static void verify_inexact_sums(const checked_call *call, int count)
{
    constexpr int SAMPLE_COUNT = 32;
    tutti_layout layout;
    if (tutti_comm_create_layout(call->comm, &layout, nullptr)) sim_fail("cannot create the layout of the call");

    int stride = 1 + count / SAMPLE_COUNT;
    for (int index = call->rank % stride; index < count; index += stride) {
        double terms[SIM_MAX_RANKS];
        for (int from = 0; from < call->rank_count; from++) terms[from] = get_value(call, from, call->rank, index);
        verify_element(call, index, reference_sum_compute(&layout, terms, get_sent_count(call) * sizeof(double)));
    }
    tutti_layout_free(&layout);

    for (int index = 0; index < count; index++)
        if (isnan(((const double *)call->output.host)[index]))
            sim_fail("%s of %d elements: element %d is a NaN", get_kind(call)->name, count, index);
}

void checked_call_verify(const checked_call *call)
{
    const tutti_collective_traits *kind = get_kind(call);
    if (call->collective == TUTTI_BARRIER || (kind->to_root && call->rank != call->root)) return;

    int guard_index = get_guard_index(call);
    call_buffer_load(&call->output, (guard_index + 1) * get_element_bytes(call));
    verify_element(call, guard_index, UNTOUCHED);

    if (has_inexact_terms(call)) {
        verify_inexact_sums(call, get_received_count(call));
        return;
    }

    if (kind->reduces || kind->from_root) {
        int term_count = kind->reduces ? call->rank_count : 1;
        if (kind->is_prefix) term_count = call->rank + !kind->is_exclusive;
        term_count = MAX(term_count, 1); /* in place, rank 0 of an Exscan keeps its input */
        double mean_sender = kind->reduces ? (term_count - 1) / 2.0 : call->root;
        for (int i = 0; i < MIN(get_received_count(call), guard_index); i++)
            verify_element(call, i, term_count * get_value(call, mean_sender, call->rank, i));
        return;
    }

    for (int from = 0; from < call->rank_count; from++) {
        int offset = call->offsets[RECEIVED][from];
        for (int i = 0; i < MIN(call->counts[RECEIVED][from], guard_index - offset); i++)
            verify_element(call, offset + i, get_value(call, from, call->rank, i));
    }
}
