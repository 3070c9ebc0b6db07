/* datatypes [NAME...]
 * Checks datatypes of every constructor against the native MPI_Pack, and the memory use of long calls with them. */
#include "mpi/scenario.h"
#include "util/assertion.h"
#include "util/random.h"

constexpr int TYPE_COUNT = 400;
constexpr int MAX_BLOCKS = 4;

typedef enum {
    INDEXED,
    HINDEXED,
    INDEXED_BLOCK,
    HINDEXED_BLOCK,
    STRUCT,
    CONTIGUOUS,
    VECTOR,
    HVECTOR,
    RESIZED,
    DUP,
    SUBARRAY,
    DARRAY,
    CONSTRUCTOR_COUNT
} type_constructor;

static tutti_random generator = {1};

static int draw_below(int limit)
{
    return tutti_random_below(&generator, limit);
}

static MPI_Datatype create_random_type(int depth);

/* A type of depth 0 is predefined. */
static void free_type(MPI_Datatype type, int depth)
{
    if (depth > 0) MPI_Type_free(&type);
}

/* The blocks are in random order. They may be adjacent, but do not overlap. */
static MPI_Datatype create_block_type(type_constructor constructor, MPI_Datatype inner, int depth)
{
    int count = 1 + draw_below(MAX_BLOCKS);
    int order[MAX_BLOCKS];
    int lengths[MAX_BLOCKS] = {0};
    int displacements[MAX_BLOCKS];
    int offset = 0;
    MPI_Aint bytes[MAX_BLOCKS], start, extent, end = 0;
    MPI_Datatype types[MAX_BLOCKS], type = MPI_DATATYPE_NULL;

    tutti_random_permutation(&generator, order, count);
    for (int i = 0, length = 1 + draw_below(3); i < count; i++) {
        int block = order[i];
        types[block] = constructor == STRUCT ? create_random_type(depth - 1) : inner;
        MPI_Type_get_extent(types[block], &start, &extent);
        lengths[block] = constructor == INDEXED_BLOCK || constructor == HINDEXED_BLOCK ? length : draw_below(3) + !i;
        int gap = draw_below(2);
        displacements[block] = offset + gap;
        offset += gap + lengths[block];
        bytes[block] = end + 16 * gap - start;
        end += 16 * gap + roundup(lengths[block] * extent, 16);
    }

    if (constructor == INDEXED) MPI_Type_indexed(count, lengths, displacements, inner, &type);
    if (constructor == HINDEXED) MPI_Type_create_hindexed(count, lengths, bytes, inner, &type);
    if (constructor == INDEXED_BLOCK) MPI_Type_create_indexed_block(count, lengths[0], displacements, inner, &type);
    if (constructor == HINDEXED_BLOCK) MPI_Type_create_hindexed_block(count, lengths[0], bytes, inner, &type);
    if (constructor == STRUCT) MPI_Type_create_struct(count, lengths, bytes, types, &type);
    for (int i = 0; constructor == STRUCT && i < count; i++) free_type(types[i], depth - 1);
    return type;
}

static MPI_Datatype create_array_type(bool is_distributed, MPI_Datatype inner)
{
    int sizes[2];
    int subsizes[2];
    int starts[2];
    int distributions[2];
    int blocks[2];
    int grid[2];
    int order = draw_below(2) ? MPI_ORDER_C : MPI_ORDER_FORTRAN;

    for (int i = 0; i < 2; i++) {
        sizes[i] = 6 + draw_below(4);
        subsizes[i] = 1 + draw_below(sizes[i]);
        starts[i] = draw_below(sizes[i] - subsizes[i] + 1);
        distributions[i] = (int[]){MPI_DISTRIBUTE_BLOCK, MPI_DISTRIBUTE_CYCLIC, MPI_DISTRIBUTE_NONE}[draw_below(3)];
        blocks[i] = distributions[i] == MPI_DISTRIBUTE_CYCLIC && draw_below(2) ? 2 : MPI_DISTRIBUTE_DFLT_DARG;
        grid[i] = distributions[i] == MPI_DISTRIBUTE_NONE ? 1 : 1 + draw_below(3);
    }

    MPI_Datatype type;
    int process_count = grid[0] * grid[1];
    if (is_distributed)
        MPI_Type_create_darray(process_count, draw_below(process_count), 2, sizes, distributions, blocks, grid, order,
                               inner, &type);
    else
        MPI_Type_create_subarray(2, sizes, subsizes, starts, order, inner, &type);
    return type;
}

static MPI_Datatype create_random_type(int depth)
{
    if (!depth) return (MPI_Datatype[]){MPI_CHAR, MPI_INT, MPI_DOUBLE, MPI_SHORT_INT, MPI_DOUBLE_INT}[draw_below(5)];

    MPI_Datatype inner = create_random_type(depth - 1);
    MPI_Datatype type;
    MPI_Aint start, extent;

    MPI_Type_get_extent(inner, &start, &extent);
    type_constructor constructor = draw_below(depth == 1 ? CONSTRUCTOR_COUNT : SUBARRAY);
    int count = 1 + draw_below(4);
    int length = 1 + draw_below(3);
    int stride = length + draw_below(2);

    if (draw_below(2) && extent > 1) stride = -stride; /* Open MPI takes a stride of -1 byte for the extent */
    if (constructor <= STRUCT) type = create_block_type(constructor, inner, depth);
    if (constructor == CONTIGUOUS) MPI_Type_contiguous(count, inner, &type);
#if MPI_VERSION >= 4
    if (constructor == VECTOR) MPI_Type_vector_c(count, length, stride, inner, &type);
#else
    if (constructor == VECTOR) MPI_Type_vector(count, length, stride, inner, &type);
#endif
    if (constructor == HVECTOR) MPI_Type_create_hvector(count, length, stride * extent, inner, &type);

    if (constructor == RESIZED) MPI_Type_create_resized(inner, start - 16, extent + 32, &type);
    if (constructor == DUP) MPI_Type_dup(inner, &type);
    if (constructor >= SUBARRAY) type = create_array_type(constructor == DARRAY, inner);
    free_type(inner, depth - 1);
    return type;
}

/* Sends each type to a packed buffer and back, with enough elements that segments end inside them. */
static void every_constructor(void)
{
    for (int i = 0; i < TYPE_COUNT; i++) {
        MPI_Datatype type = create_random_type(1 + i % 3);
        MPI_Aint start, extent, true_start, true_extent;
        int size, position = 0;
        MPI_Type_commit(&type);
        MPI_Type_size(type, &size);
        MPI_Type_get_extent(type, &start, &extent);
        MPI_Type_get_true_extent(type, &true_start, &true_extent);
        int count = 1 + draw_below(40000 / MAX(size, 1) + 1);
        int bytes = count * size;
        size_t total_bytes = (count - 1) * extent + true_extent;
        char *memory = malloc(2 * total_bytes + 2 * (size_t)bytes);
        char *copy = memory + total_bytes;
        char *packed = copy + total_bytes;
        for (size_t offset = 0; offset < total_bytes; offset++) memory[offset] = (char)(offset * 7 + offset / 251);
        MPI_Pack(memory - true_start, count, type, packed, bytes, &position, WORLD);
        MPI_Bcast(rank ? packed + bytes : memory - true_start, rank ? bytes : count, rank ? MPI_PACKED : type, 0,
                  WORLD);
        CHECK(!rank || !memcmp(packed, packed + bytes, bytes));
        memset(memory, 0, 2 * total_bytes);
        MPI_Unpack(packed, bytes, &(int){0}, copy - true_start, count, type, WORLD);
        MPI_Bcast(rank ? memory - true_start : packed, rank ? count : bytes, rank ? type : MPI_PACKED, 0, WORLD);
        CHECK(!rank || !memcmp(memory, copy, total_bytes));
        free(memory);
        MPI_Type_free(&type);
    }
}

/* Uses a contiguous struct, a type for every second double, and the latter as one element for each rank. */
static void bounded_memory(void)
{
    const int double_count = (48 << 20) / 8 / rank_count * rank_count;
    const int block_length = double_count / rank_count;
    TUTTI_ASSERT(double_count >= 3);

    const size_t last_index = 2 * (size_t)double_count - 2;
    double *in = malloc(4 * sizeof *in * double_count);
    double *out = in + 2 * (size_t)double_count;
    MPI_Datatype point, alternate, column, block;

    MPI_Type_create_struct(3, (int[]){1, 1, 1}, (MPI_Aint[]){0, 8, 16},
                           (MPI_Datatype[]){MPI_DOUBLE, MPI_DOUBLE, MPI_DOUBLE}, &point);
    MPI_Type_create_resized(MPI_DOUBLE, 0, 16, &alternate);
    MPI_Type_vector(block_length, 1, 2, MPI_DOUBLE, &column);
    MPI_Type_create_resized(column, 0, 16L * block_length, &block);
    MPI_Type_commit(&point);
    MPI_Type_commit(&alternate);
    MPI_Type_commit(&block);
    for (int i = 0; i < 4 * double_count; i++) in[i] = rank;

    long initial_kib = get_peak_kib();
    MPI_Alltoall(in, 1, block, out, block_length, alternate, WORLD);
    for (int i = 0; i < 2 * double_count; i++) CHECK((int)out[i] == (i % 2 ? rank : i / 2 / block_length));
    MPI_Allgather(in, block_length, alternate, out, 1, block, WORLD);
    MPI_Allreduce(in, out, double_count, MPI_DOUBLE_INT, MPI_MAXLOC, WORLD);
    CHECK(out[last_index] == rank_count - 1);
    MPI_Bcast(in, double_count, alternate, 0, WORLD);
    CHECK(in[last_index] == 0 && in[last_index + 1] == rank);
    MPI_Bcast(in, double_count / 3 * 2, point, 1, WORLD);
    CHECK(in[double_count / 3 * 6 - 1] == 1);
    if (!rank) printf("peak memory grew by %ld KiB\n", get_peak_kib() - initial_kib);

    free(in);
}

int main(int argc, char **argv)
{
    static const scenario scenarios[] = {SCENARIO(every_constructor), SCENARIO(bounded_memory)};
    return run_scenarios(scenarios, TUTTI_COUNT(scenarios), argc, argv);
}
