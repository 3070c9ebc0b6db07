/* The list of the operations in use, and unpacking their operands. */
#include "reduction/user_operation.h"

#include "util/allocation.h"
#include "util/processor.h"

#include <pthread.h>
#include <stdlib.h>
#include <sys/queue.h>

/* An operation may copy whole structures, with padding that lies outside the datatype's true extent. */
constexpr size_t MAX_PADDING_BYTES = 4 << 10;

struct tutti_user_operation {
    LIST_ENTRY(tutti_user_operation) link;
    MPI_Op op;
    bool is_freed; /* by the program */
    MPI_Datatype handle;
    const tutti_typemap *typemap;
    char *unpacked; /* for both operands, if the datatype has gaps */
    size_t unpacked_bytes;
};

static LIST_HEAD(, tutti_user_operation) operations = LIST_HEAD_INITIALIZER(operations);
static pthread_mutex_t operations_lock = PTHREAD_MUTEX_INITIALIZER;

bool tutti_op_free_is_wrapped;

bool tutti_op_is_user_defined(MPI_Op op)
{
    const MPI_Op predefined[] = {
        MPI_OP_NULL,        MPI_MAX,  MPI_MIN,    MPI_SUM,    MPI_PROD,    MPI_LAND,  MPI_BAND, MPI_LOR, MPI_BOR,
        MPI_LXOR,           MPI_BXOR, MPI_MINLOC, MPI_MAXLOC, MPI_REPLACE, MPI_NO_OP,
#ifdef MPICH_NUMVERSION
        (MPI_Op)0x5800000f, /* MPIX_EQUAL, which the program's MPI may have though this header is older */
#endif
    };
    for (int i = 0; i < TUTTI_COUNT(predefined); i++)
        if (op == predefined[i]) return false;
    return op != (MPI_Op)0;
}

tutti_user_operation *tutti_user_operation_create(MPI_Op op, MPI_Datatype handle, const tutti_type *type)
{
    tutti_user_operation *operation = malloc(sizeof *operation);
    if (!operation) return nullptr;

    *operation = (tutti_user_operation){.op = op, .handle = handle, .typemap = &type->typemap};
    pthread_mutex_lock(&operations_lock);
    LIST_INSERT_HEAD(&operations, operation, link);
    pthread_mutex_unlock(&operations_lock);
    return operation;
}

bool tutti_op_defer_free(MPI_Op op)
{
    pthread_mutex_lock(&operations_lock);
    tutti_user_operation *user = LIST_FIRST(&operations);
    while (user && user->op != op) user = LIST_NEXT(user, link);
    if (user) user->is_freed = true;
    pthread_mutex_unlock(&operations_lock);
    return user != nullptr;
}

void tutti_user_operation_destroy(tutti_user_operation *operation)
{
    pthread_mutex_lock(&operations_lock);
    LIST_REMOVE(operation, link);
    pthread_mutex_unlock(&operations_lock);

    if (operation->is_freed && !tutti_op_defer_free(operation->op)) PMPI_Op_free(&operation->op);
    free(operation->unpacked);
    free(operation);
}

/* Sets the base addresses of two arrays of `count` elements, which are aligned like any that malloc returns. Returns
 * false if memory runs out. */
static bool reserve_arrays(tutti_user_operation *operation, int count, char *bases[2])
{
    MPI_Count true_lower_bound, true_extent;
    PMPI_Type_get_true_extent_x(operation->handle, &true_lower_bound, &true_extent);
    ptrdiff_t stride = operation->typemap->stride;
    ptrdiff_t last_offset = (count - 1) * stride;
    size_t padding_bytes = MIN((size_t)labs(stride), MAX_PADDING_BYTES);

    size_t data_bytes = (size_t)true_extent + labs(last_offset);
    size_t array_bytes = roundup(data_bytes + 2 * padding_bytes + TUTTI_CACHE_LINE_BYTES, TUTTI_CACHE_LINE_BYTES);
    if (2 * array_bytes > operation->unpacked_bytes) {
        free(operation->unpacked);
        operation->unpacked = tutti_allocate(2, array_bytes);
        operation->unpacked_bytes = operation->unpacked ? 2 * array_bytes : 0;
    }
    if (!operation->unpacked) return false;

    ptrdiff_t min_base_offset = (ptrdiff_t)padding_bytes - (ptrdiff_t)true_lower_bound - MIN(last_offset, 0);
    ptrdiff_t base_offset = (min_base_offset + TUTTI_CACHE_LINE_BYTES - 1) & -(ptrdiff_t)TUTTI_CACHE_LINE_BYTES;
    bases[0] = tutti_address_add(operation->unpacked, base_offset);
    bases[1] = tutti_address_add(operation->unpacked + array_bytes, base_offset);
    return true;
}

int tutti_user_operation_apply(tutti_user_operation *operation, const char *left, char *right, size_t bytes)
{
    const tutti_typemap *typemap = operation->typemap;
    int count = (int)(bytes / typemap->size);
    if (tutti_typemap_is_dense(typemap) && typemap->offset == 0)
        return PMPI_Reduce_local(left, right, count, operation->handle, operation->op);

    char *bases[2];
    if (!reserve_arrays(operation, count, bases)) return MPI_ERR_NO_MEM;

    tutti_typemap_unpack(typemap, bases[0], 0, bytes, left);
    tutti_typemap_unpack(typemap, bases[1], 0, bytes, right);
    int mpi_error = PMPI_Reduce_local(bases[0], bases[1], count, operation->handle, operation->op);
    tutti_typemap_pack(typemap, bases[1], 0, bytes, right);
    return mpi_error;
}
