/* The test call reduces integers that all equal their count, with an operation that lowers them to the count it gets.
 */
#include "collectives/native_slicing.h"

#include "reduction/user_operation.h"
#include "util/assertion.h"

// NOLINTNEXTLINE(readability-non-const-parameter): MPI sets the signature
static void record_min_count(void *input, void *accumulator, int *count, MPI_Datatype *)
{
    const int *left = input;
    int *right = accumulator;
    for (int i = 0; i < *count; i++) right[i] = MIN(MIN(left[i], right[i]), *count);
}

/* Returns an MPI error code. `values` has capacity for two vectors. */
static int make_test_call(const tutti_call *call, bool is_commutative, int *values, int count)
{
    for (int i = 0; i < 2 * count; i++) values[i] = count;

    MPI_Op op;
    int mpi_error = PMPI_Op_create(record_min_count, is_commutative, &op);
    if (mpi_error) return mpi_error;

    if (call->collective == TUTTI_REDUCE)
        mpi_error = PMPI_Reduce(values + count, values, count, MPI_INT, op, call->root, call->comm);
    else
        mpi_error = PMPI_Allreduce(values + count, values, count, MPI_INT, op, call->comm);
    PMPI_Op_free(&op);
    return mpi_error;
}

/* Returns TUTTI_SLICING_UNKNOWN after a failure. */
static tutti_slicing measure_slicing(const tutti_call *call, bool is_commutative, int count)
{
    int *values = tutti_allocate(count, 2 * sizeof *values);
    if (!values) return TUTTI_SLICING_UNKNOWN;

    int mpi_error = make_test_call(call, is_commutative, values, count);
    int slicing = values[0] < count ? TUTTI_SLICING_USED : TUTTI_SLICING_UNUSED;
    free(values);

    if (!tutti_op_free_is_wrapped) slicing = TUTTI_SLICING_IRRELEVANT;
    if (!mpi_error) mpi_error = PMPI_Allreduce(MPI_IN_PLACE, &slicing, 1, MPI_INT, MPI_MAX, call->comm);
    return mpi_error ? TUTTI_SLICING_UNKNOWN : (tutti_slicing)slicing;
}

static int get_size_class(size_t bytes)
{
    TUTTI_ASSERT(bytes > TUTTI_EAGER_BYTES);
    return MIN(63 - __builtin_clzl(bytes / TUTTI_EAGER_BYTES), TUTTI_SLICING_SIZE_COUNT - 1);
}

static tutti_slicing *find_entry(tutti_comm_state *comm, const tutti_call *call, size_t bytes, bool is_commutative)
{
    return &comm->native_slicing[call->collective == TUTTI_REDUCE][is_commutative][get_size_class(bytes)];
}

tutti_slicing tutti_native_get_cached_slicing(tutti_comm_state *comm, const tutti_call *call, size_t bytes,
                                              bool is_commutative)
{
    return *find_entry(comm, call, bytes, is_commutative);
}

bool tutti_native_get_slicing(tutti_comm_state *comm, const tutti_call *call, size_t bytes, bool is_commutative,
                              tutti_slicing *slicing)
{
    tutti_slicing *cached = find_entry(comm, call, bytes, is_commutative);
    if (*cached == TUTTI_SLICING_UNKNOWN)
        *cached =
            measure_slicing(call, is_commutative, (TUTTI_EAGER_BYTES << get_size_class(bytes)) / (int)sizeof(int));

    *slicing = *cached;
    return *slicing != TUTTI_SLICING_UNKNOWN;
}
