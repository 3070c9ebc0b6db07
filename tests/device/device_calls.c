/* device_calls SCENARIO...
 * Collective calls on GPU memory that the stress test does not make. Prints "SCENARIO passed" for each. */
#include "device/gpu_memory.h"
#include "device/reference_fold.h"
#include "util/base.h"
#include "util/random.h"

#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#ifdef OPEN_MPI
#include <mpi-ext.h>
#endif

static int rank, rank_count;

#define EXPECT(condition)                                                                                              \
    do {                                                                                                               \
        if (condition) break;                                                                                          \
        fprintf(stderr, "WRONG on rank %d, line %d: %s\n", rank, __LINE__, #condition);                                \
        MPI_Abort(MPI_COMM_WORLD, 1);                                                                                  \
    } while (0)

/* The same bytes in host memory and on the device. A scenario makes each call on both, and compares. */
typedef struct {
    char *memory[2];
    size_t bytes;
} twin;
enum { HOST, DEVICE };

static twin create_twin(size_t bytes, size_t element_bytes, uint64_t seed)
{
    twin pair = {{malloc(MAX(bytes, 1)), gpu_allocate(MEMORY_DEVICE, bytes)}, bytes};
    fill_with_test_values(pair.memory[HOST], bytes, element_bytes, seed);
    gpu_copy(pair.memory[DEVICE], pair.memory[HOST], bytes);
    return pair;
}

/* Frees the twin, and returns whether its first `bytes` were equal. */
static bool compare_and_free(twin pair, size_t bytes)
{
    char *actual = malloc(MAX(pair.bytes, 1));
    gpu_copy(actual, pair.memory[DEVICE], pair.bytes);
    bool is_equal = !memcmp(actual, pair.memory[HOST], bytes);
    free(actual);
    free(pair.memory[HOST]);
    gpu_free(MEMORY_DEVICE, pair.memory[DEVICE]);
    return is_equal;
}

typedef enum { ALLREDUCE, IALLREDUCE, REDUCE, REDUCE_SCATTER, REDUCTION_KINDS } reduction_kind;

static void compare_reduction(reduction_kind kind, MPI_Datatype type, MPI_Op op, size_t block_bytes, bool in_place)
{
    int element_bytes;
    MPI_Type_size(type, &element_bytes);
    int count = (int)(block_bytes / element_bytes);
    int *counts = calloc(rank_count, sizeof *counts);
    size_t input_count = kind == REDUCE_SCATTER ? 0 : count;
    for (int i = 0; kind == REDUCE_SCATTER && i < rank_count; i++) {
        counts[i] = i == 1 ? 0 : 2 * count + i;
        input_count += counts[i];
    }

    size_t bytes = input_count * element_bytes;
    int root = rank_count - 1;
    in_place &= kind != REDUCE || rank == root;
    twin input = create_twin(bytes, MIN(element_bytes, 8), rank);
    twin output = create_twin(bytes, MIN(element_bytes, 8), 100 + rank);
    for (int where = HOST; where <= DEVICE; where++) {
        const void *terms = in_place ? MPI_IN_PLACE : input.memory[where];
        char *result = output.memory[where];
        MPI_Request request = MPI_REQUEST_NULL;
        if (kind == ALLREDUCE) MPI_Allreduce(terms, result, count, type, op, MPI_COMM_WORLD);
        if (kind == IALLREDUCE) MPI_Iallreduce(terms, result, count, type, op, MPI_COMM_WORLD, &request);
        if (kind == REDUCE) MPI_Reduce(terms, result, count, type, op, root, MPI_COMM_WORLD);
        if (kind == REDUCE_SCATTER) MPI_Reduce_scatter(terms, result, counts, type, op, MPI_COMM_WORLD);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    }

    EXPECT(compare_and_free(input, bytes));
    EXPECT(compare_and_free(output, kind == REDUCE_SCATTER && in_place ? (size_t)counts[rank] * element_bytes : bytes));
    free(counts);
}

/* The terms include NaNs with payloads, infinities, zeros of both signs and subnormals. */
static void compare_bits(void)
{
    const struct {
        MPI_Datatype type;
        MPI_Op op;
    } cases[] = {
        {MPI_DOUBLE, MPI_SUM},     {MPI_FLOAT, MPI_SUM},    {MPI_C_DOUBLE_COMPLEX, MPI_SUM},
        {MPI_DOUBLE, MPI_MAX},     {MPI_FLOAT, MPI_MIN},    {MPI_INT, MPI_MIN},
        {MPI_INT64_T, MPI_SUM},    {MPI_UINT64_T, MPI_MAX}, {MPI_UINT32_T, MPI_BXOR},
#ifdef MPIX_C_FLOAT16
        {MPIX_C_FLOAT16, MPI_SUM},
#endif
#ifdef MPIX_BFLOAT16
        {MPIX_BFLOAT16, MPI_SUM},
#endif
    };
    static const size_t sizes[] = {300016, 48, 20000};
    for (int size = 0; size < TUTTI_COUNT(sizes); size++)
        for (int i = 0; i < TUTTI_COUNT(cases); i++)
            for (int kind = 0; kind < REDUCTION_KINDS; kind += i < 2 ? 1 : REDUCTION_KINDS)
                compare_reduction(kind, cases[i].type, cases[i].op, sizes[size], (i + size) % 2);
}

/* Long enough for several passes on any route. */
static void compare_long_reductions(void)
{
    compare_reduction(ALLREDUCE, MPI_DOUBLE, MPI_SUM, (33 << 20) + 8, true);
    compare_reduction(REDUCE, MPI_DOUBLE, MPI_SUM, (12 << 20) + 8, false);
    compare_reduction(REDUCE_SCATTER, MPI_INT64_T, MPI_SUM, (17 << 20) / rank_count, true);
}

static void compare_broadcast(MPI_Datatype type, int count)
{
    constexpr size_t BYTES = 40000;
    MPI_Type_commit(&type);
    twin buffer = create_twin(BYTES, 8, rank);
    MPI_Bcast(buffer.memory[HOST] + BYTES / 2, count, type, 0, MPI_COMM_WORLD);

    MPI_Datatype absolute;
    MPI_Aint address = (MPI_Aint)(buffer.memory[DEVICE] + BYTES / 2);
    MPI_Type_create_hindexed(1, &count, &address, type, &absolute);
    MPI_Type_commit(&absolute);
    MPI_Bcast(MPI_BOTTOM, 1, absolute, 0, MPI_COMM_WORLD);
    EXPECT(compare_and_free(buffer, BYTES));
    MPI_Type_free(&absolute);
}

/* Gaps keep their content, and the address of the data is only in the datatype. */
static void compare_datatypes(void)
{
    MPI_Datatype types[5];
    MPI_Type_vector(7, 3, 5, MPI_SHORT, &types[0]);
    MPI_Type_create_hvector(3, 2, -900, types[0], &types[1]);
    MPI_Type_indexed(4, (int[]){0, 2, 1, 3}, (int[]){0, 9, 1, 4}, MPI_DOUBLE_INT, &types[2]);
    MPI_Type_create_struct(3, (int[]){1, 2, 5}, (MPI_Aint[]){500, -300, 1},
                           (MPI_Datatype[]){types[2], types[0], MPI_CHAR}, &types[3]);
    MPI_Type_create_subarray(3, (int[]){6, 7, 8}, (int[]){2, 5, 3}, (int[]){3, 1, 4}, MPI_ORDER_C, MPI_INT, &types[4]);
    for (int i = 0; i < TUTTI_COUNT(types); i++) {
        compare_broadcast(types[i], 1);
        compare_broadcast(types[i], 9);
    }
    for (int i = 0; i < TUTTI_COUNT(types); i++) MPI_Type_free(&types[i]);
}

/* What a sender does not fill keeps its content. */
static void compare_spare_room(void)
{
    constexpr int ROOM = 300000;
    twin input = create_twin(ROOM, 8, rank);
    twin output = create_twin(ROOM, 8, 100);
    int *counts = calloc(2 * (size_t)rank_count, sizeof *counts);
    for (int i = 0; i < rank_count; i++) counts[i] = 1000;
    for (int where = HOST; where <= DEVICE; where++)
        MPI_Scatterv(input.memory[where], counts, counts + rank_count, MPI_BYTE, output.memory[where],
                     rank ? ROOM : 1000, MPI_BYTE, 0, MPI_COMM_WORLD);
    free(counts);
    EXPECT(compare_and_free(input, input.bytes));
    EXPECT(compare_and_free(output, output.bytes));
}

/* The root's size governs. Some native MPIs make any difference an error. */
static void compare_unequal_broadcasts(void)
{
    static const int sizes[][2] = {{10, 100},      {10, 300000}, {5000, 300000}, {100000, 300000},
                                   {300000, 5000}, {300000, 10}, {100, 10}};
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    for (int i = 0; i < TUTTI_COUNT(sizes); i++) {
        twin buffer = create_twin(300000, 8, rank);
        int errors[2];
        for (int where = HOST; where <= DEVICE; where++)
            errors[where] = MPI_Bcast(buffer.memory[where], sizes[i][rank == 1], MPI_BYTE, 0, MPI_COMM_WORLD);
        EXPECT(errors[HOST] == errors[DEVICE]);
        bool is_equal = compare_and_free(buffer, buffer.bytes);
        EXPECT(is_equal || errors[HOST]);
    }
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_ARE_FATAL);
}

static void compare_move(int kind, int count, bool in_place)
{
    int *counts = calloc(2 * (size_t)rank_count, sizeof *counts);
    int *starts = counts + rank_count;
    for (int i = 0; i < rank_count; i++) {
        counts[i] = i == 1 ? 0 : count - i;
        starts[i] = (rank_count - 1 - i) * count;
    }

    size_t bytes = sizeof(int) * count * (kind ? rank_count : 1);
    twin input = create_twin(bytes, 4, rank);
    twin output = create_twin(bytes, 4, 100 + rank);
    for (int where = DEVICE; where >= HOST; where--) {
        const void *send = in_place ? MPI_IN_PLACE : input.memory[where];
        char *receive = output.memory[where];
        if (kind == 0) MPI_Bcast(receive, count, MPI_INT, in_place, MPI_COMM_WORLD);
        if (kind == 1) MPI_Allgather(send, count, MPI_INT, receive, count, MPI_INT, MPI_COMM_WORLD);
        if (kind == 2) MPI_Allgatherv(send, counts[rank], MPI_INT, receive, counts, starts, MPI_INT, MPI_COMM_WORLD);
        if (kind == 3) MPI_Alltoall(send, count, MPI_INT, receive, count, MPI_INT, MPI_COMM_WORLD);
    }
    EXPECT(compare_and_free(input, bytes));
    EXPECT(compare_and_free(output, bytes));
    free(counts);
}

static void compare_moves(void)
{
    for (int kind = 0; kind < 4; kind++) {
        compare_move(kind, 150001, false);
        compare_move(kind, 150001, true);
    }
    compare_move(3, (9 << 20) / rank_count, true); /* in two passes */
}

static void compare_intercommunicator(void)
{
    constexpr int COUNT = 100;
    bool is_first = rank == 0;
    MPI_Comm local, inter;
    MPI_Comm_split(MPI_COMM_WORLD, is_first, rank, &local);
    MPI_Intercomm_create(local, 0, MPI_COMM_WORLD, is_first, 0, &inter);

    for (int kind = 0; kind < 4; kind++) {
        twin input = create_twin(sizeof(int) * COUNT * rank_count, 4, rank);
        twin output = create_twin(sizeof(int) * COUNT * rank_count, 4, 100);
        int other_root = rank == 1 ? MPI_ROOT : MPI_PROC_NULL;
        for (int where = HOST; where <= DEVICE; where++) {
            char *send = input.memory[where];
            char *receive = output.memory[where];
            if (kind == 0) MPI_Alltoall(send, COUNT, MPI_INT, receive, COUNT, MPI_INT, inter);
            if (kind == 1) MPI_Gather(send, COUNT, MPI_INT, receive, COUNT, MPI_INT, is_first ? MPI_ROOT : 0, inter);
            if (kind == 2) MPI_Bcast(receive, COUNT, MPI_INT, is_first ? 0 : other_root, inter);
            if (kind == 3) MPI_Reduce(send, receive, COUNT, MPI_INT, MPI_BXOR, is_first ? 0 : other_root, inter);
        }
        EXPECT(compare_and_free(input, input.bytes));
        EXPECT(compare_and_free(output, output.bytes));
    }
    MPI_Comm_free(&inter);
    MPI_Comm_free(&local);
}

#if defined TUTTI_HAS_BCAST_INIT
#define ALLREDUCE_INIT MPI_Allreduce_init
#elif defined TUTTI_HAS_MPIX_BCAST_INIT
#define ALLREDUCE_INIT MPIX_Allreduce_init
#else
#define ALLREDUCE_INIT(...) MPI_Abort(MPI_COMM_WORLD, 2)
#endif

/* Each start reads the buffer anew. */
static void compare_persistent_reductions(void)
{
    constexpr int COUNT = 100000;
    twin terms = create_twin(COUNT * sizeof(unsigned), 4, rank);
    MPI_Request requests[2];
    for (int where = HOST; where <= DEVICE; where++)
        ALLREDUCE_INIT(MPI_IN_PLACE, terms.memory[where], COUNT, MPI_UNSIGNED, MPI_SUM, MPI_COMM_WORLD, MPI_INFO_NULL,
                       &requests[where]);

    for (int start = 0; start < 3; start++) {
        MPI_Status statuses[2];
        terms.memory[HOST][start]++;
        gpu_copy(terms.memory[DEVICE] + start, terms.memory[HOST] + start, 1);
        MPI_Startall(2, requests);
        MPI_Waitall(2, requests, statuses);
    }
    for (int where = HOST; where <= DEVICE; where++) MPI_Request_free(&requests[where]);
    EXPECT(compare_and_free(terms, terms.bytes));
}

static void compare_across_reset(void)
{
    for (int round = 0; round < 3; round++) {
        compare_reduction(ALLREDUCE, MPI_FLOAT, MPI_SUM, 400000, false);
        compare_reduction(ALLREDUCE, MPI_FLOAT, MPI_SUM, 400, false);
        if (round == 1 || (round == 0 && rank == 0)) gpu_reset();
    }
}

/* A call must give the right result or an error, whatever MOCK_CUDA_FAIL does to a rank. */
static void survive_faults(void)
{
    constexpr int COUNT = 300000;
    twin terms = create_twin(COUNT * sizeof(float), 4, rank);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    MPI_Allreduce(MPI_IN_PLACE, terms.memory[HOST], COUNT, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD);
    int error = MPI_Allreduce(MPI_IN_PLACE, terms.memory[DEVICE], COUNT, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD);
    if (!error) EXPECT(compare_and_free(terms, terms.bytes));

    int failed_count = error != MPI_SUCCESS;
    MPI_Allreduce(MPI_IN_PLACE, &failed_count, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    if (!rank) printf("%d ranks failed\n", failed_count);
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*run)(void);
    } scenarios[] = {{"bits", compare_bits},
                     {"long", compare_long_reductions},
                     {"datatypes", compare_datatypes},
                     {"spare_room", compare_spare_room},
                     {"intercommunicator", compare_intercommunicator},
                     {"moves", compare_moves},
                     {"unequal_broadcasts", compare_unequal_broadcasts},
                     {"persistent", compare_persistent_reductions},
                     {"reset", compare_across_reset},
                     {"faults", survive_faults}};
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &rank_count);

    for (int argument = 1; argument < argc; argument++) {
        int index = 0;
        while (index < TUTTI_COUNT(scenarios) && strcmp(scenarios[index].name, argv[argument]) != 0) index++;
        if (index == TUTTI_COUNT(scenarios)) return 2;
        scenarios[index].run();
        MPI_Barrier(MPI_COMM_WORLD);
        if (!rank) printf("%s passed\n", argv[argument]);
    }
    return MPI_Finalize();
}
