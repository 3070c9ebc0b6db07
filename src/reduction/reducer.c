/* Which operations apply to which types (MPI 4.1, section 6.9.2). */
#include "reduction/reducer.h"

#include "reduction/half.h"

/* Returns the index into a kernel table by width, or -1. */
static int get_width_index(size_t bytes)
{
    switch (bytes) {
    case 1: return 0;
    case 2: return 1;
    case 4: return 2;
    case 8: return 3;
    default: return -1;
    }
}

/* Returns the size of one number in `type`, which for a pair is its value. */
static size_t get_value_bytes(const tutti_type *type)
{
    switch (type->type_class) {
    case TUTTI_TYPE_CLASS_COMPLEX:
    case TUTTI_TYPE_CLASS_TWO_REALS: return type->typemap.size / 2;
    case TUTTI_TYPE_CLASS_INTEGER_AND_INDEX:
    case TUTTI_TYPE_CLASS_REAL_AND_INDEX: return type->typemap.size - sizeof(int);
    default: return type->typemap.size;
    }
}

static bool is_floating_point(tutti_type_class type_class)
{
    return type_class == TUTTI_TYPE_CLASS_REAL || type_class == TUTTI_TYPE_CLASS_COMPLEX ||
           type_class == TUTTI_TYPE_CLASS_REAL_AND_INDEX || type_class == TUTTI_TYPE_CLASS_TWO_REALS;
}

static tutti_kernel *find_bitwise_kernel(const tutti_kernel_set *set, MPI_Op op)
{
    if (op == MPI_BAND) return set->bitwise[TUTTI_KERNEL_AND];
    if (op == MPI_BOR) return set->bitwise[TUTTI_KERNEL_OR];
    if (op == MPI_BXOR) return set->bitwise[TUTTI_KERNEL_XOR];
    return nullptr;
}

static tutti_kernel *find_logical_kernel(tutti_kernel *const table[][TUTTI_WIDTH_COUNT], MPI_Op op, int width_index)
{
    if (op == MPI_LAND) return table[TUTTI_KERNEL_AND][width_index];
    if (op == MPI_LOR) return table[TUTTI_KERNEL_OR][width_index];
    if (op == MPI_LXOR) return table[TUTTI_KERNEL_XOR][width_index];
    return nullptr;
}

static tutti_kernel *find_location_kernel(tutti_kernel *const table[][TUTTI_WIDTH_COUNT], MPI_Op op, int width_index)
{
    if (op == MPI_MAXLOC) return table[TUTTI_KERNEL_MAX][width_index];
    if (op == MPI_MINLOC) return table[TUTTI_KERNEL_MIN][width_index];
    return nullptr;
}

static tutti_kernel *find_integer_kernel(const tutti_kernel_set *set, MPI_Op op, tutti_type_class type_class,
                                         int width_index)
{
    if (op == MPI_SUM) return set->sum[width_index];
    if (op == MPI_PROD) return set->product[width_index];
    if (op == MPI_MAX || op == MPI_MIN) {
        int extreme = op == MPI_MAX ? TUTTI_KERNEL_MAX : TUTTI_KERNEL_MIN;
        if (type_class == TUTTI_TYPE_CLASS_UNSIGNED) return set->unsigned_extreme[extreme][width_index];
        return set->signed_extreme[extreme][width_index];
    }

    tutti_kernel *bitwise = find_bitwise_kernel(set, op);
    if (bitwise || type_class == TUTTI_TYPE_CLASS_FORTRAN_INTEGER) return bitwise;
    return find_logical_kernel(set->c_logical, op, width_index);
}

static tutti_kernel *find_real_kernel(const tutti_kernel_set *set, MPI_Op op, int width_index)
{
    if (op == MPI_SUM) return set->real_sum[width_index];
    if (op == MPI_MAX) return set->real_extreme[TUTTI_KERNEL_MAX][width_index];
    if (op == MPI_MIN) return set->real_extreme[TUTTI_KERNEL_MIN][width_index];
    return nullptr;
}

static tutti_kernel *find_kernel(MPI_Op op, tutti_type_class type_class, int width_index)
{
    if (width_index < 0) return nullptr;

    const tutti_kernel_set *set = tutti_kernel_set_get(tutti_instruction_set_detect());
    switch (type_class) {
    case TUTTI_TYPE_CLASS_SIGNED:
    case TUTTI_TYPE_CLASS_UNSIGNED:
    case TUTTI_TYPE_CLASS_FORTRAN_INTEGER: return find_integer_kernel(set, op, type_class, width_index);
    case TUTTI_TYPE_CLASS_REAL: return find_real_kernel(set, op, width_index);
    case TUTTI_TYPE_CLASS_COMPLEX: return op == MPI_SUM ? set->real_sum[width_index] : nullptr;
    case TUTTI_TYPE_CLASS_LOGICAL: return find_logical_kernel(set->logical, op, width_index);
    case TUTTI_TYPE_CLASS_BYTE: return find_bitwise_kernel(set, op);
    case TUTTI_TYPE_CLASS_INTEGER_AND_INDEX:
        return find_location_kernel(tutti_integer_and_index_kernels, op, width_index);
    case TUTTI_TYPE_CLASS_REAL_AND_INDEX: return find_location_kernel(tutti_real_and_index_kernels, op, width_index);
    case TUTTI_TYPE_CLASS_TWO_REALS: return find_location_kernel(tutti_two_reals_kernels, op, width_index);
    default: return nullptr;
    }
}

tutti_reducer tutti_reducer_find(MPI_Op op, const tutti_type *type)
{
    tutti_type_class type_class = type->type_class;
    size_t value_bytes = get_value_bytes(type);
    bool is_bfloat16 = type_class == TUTTI_TYPE_CLASS_BFLOAT16;
    if (op == MPI_SUM && (type_class == TUTTI_TYPE_CLASS_FLOAT16 || is_bfloat16)) {
        tutti_kernel *kernel = tutti_half_get_sum_kernel(is_bfloat16, tutti_instruction_set_detect());
        return (tutti_reducer){.kernel = kernel, .is_floating_point = true, .real_bytes = value_bytes};
    }

    tutti_reducer reducer = {
        .kernel = find_kernel(op, type_class, get_width_index(value_bytes)),
        .is_floating_point = is_floating_point(type_class),
    };
    if (reducer.is_floating_point && op == MPI_SUM) reducer.real_bytes = value_bytes;
    return reducer;
}
