/* Usage: every_call MAX_BYTES
 * Times every collective at even and odd sizes, and the reductions with each kind of type and operation. Run it under
 * `tutti run`: batches alternate between the native MPI and tutti. Prints the collective, its type and operation, the
 * bytes of the vector or of all blocks, and the median microseconds per call for both. */
#include "batches.h"
#include "collectives/signatures.h"

#include "schedule/problem.h"

#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

constexpr int BATCH_COUNT = 15;
constexpr int MAX_RANKS = 64;
constexpr int BATCH_BYTES = 1 << 18;
constexpr int MAX_CALLS = 40;
constexpr int SIZE_FACTOR = 8;

typedef struct {
    const char *name;
    MPI_Datatype type;
    MPI_Op op;
} operand_kind;

static char *sendbuf, *recvbuf;
static int rank, rank_count, counts[MAX_RANKS], displacements[MAX_RANKS], byte_displacements[MAX_RANKS];
static MPI_Datatype types[MAX_RANKS];

static struct {
    tutti_collective collective;
    operand_kind kind;
} current_case;

#define CALL(name, Name, NAME)                                                                                         \
    case TUTTI_##NAME: (uses_tutti ? MPI_##Name : PMPI_##Name)(TUTTI_OF_##NAME(TUTTI_ARGUMENT)); break;

/* The variables have the names that signatures.h gives the parameters. */
static void call_collective(bool uses_tutti)
{
    tutti_collective collective = current_case.collective;
    operand_kind kind = current_case.kind;
    const int *sendcounts = counts, *recvcounts = counts;
    const int *sdispls = collective == TUTTI_ALLTOALLW ? byte_displacements : displacements, *rdispls = sdispls;
    int sendcount = counts[0], recvcount = counts[0], root = 0;
    MPI_Datatype sendtype = kind.type, recvtype = kind.type;
    const MPI_Datatype *sendtypes = types, *recvtypes = types;
    MPI_Op op = kind.op;
    MPI_Comm comm = MPI_COMM_WORLD;

    switch (collective) {
        TUTTI_EACH_COLLECTIVE(CALL)
    default: break;
    }
}

static void time_and_print(tutti_collective collective, operand_kind kind, size_t bytes)
{
    MPI_Aint lower_bound, extent;
    MPI_Type_get_extent(kind.type, &lower_bound, &extent);
    bool is_vector = tutti_collectives[collective].shape == TUTTI_VECTOR;
    int count = (int)(bytes / extent / (is_vector ? 1 : rank_count));
    if (count == 0) return;

    for (int i = 0; i < rank_count; i++) {
        counts[i] = count;
        displacements[i] = is_vector ? 0 : i * count;
        byte_displacements[i] = displacements[i] * (int)extent;
        types[i] = kind.type;
    }
    current_case.collective = collective;
    current_case.kind = kind;

    int call_count = (int)MIN(BATCH_BYTES / bytes + 1, MAX_CALLS);
    int batch_count = bytes > 16 * TUTTI_MIB ? 3 : BATCH_COUNT;
    call_microseconds times = time_batches(call_collective, batch_count, call_count);
    if (rank == 0)
        printf("%s %s %zu %.3f %.3f\n", tutti_collectives[collective].name, kind.name, bytes, times.native,
               times.tutti);
}

/* Uses the first of `kinds` for every collective, the second for reductions, and all for an Allreduce up to 16 MiB. */
static void time_sizes(tutti_collective collective, const operand_kind *kinds, int kind_count, size_t max_bytes)
{
    for (size_t bytes = 1; bytes <= max_bytes; bytes *= SIZE_FACTOR) {
        int used_kind_count = tutti_collectives[collective].reduces ? 2 : 1;
        if (collective == TUTTI_ALLREDUCE && bytes <= 16 * TUTTI_MIB) used_kind_count = kind_count;

        for (int i = 0; i < used_kind_count; i++) {
            time_and_print(collective, kinds[i], bytes);
            if (SIZE_FACTOR * bytes <= max_bytes) time_and_print(collective, kinds[i], 3 * bytes - 1);
        }
    }
}

int main(int argc, char **argv)
{
    size_t max_bytes = argc > 1 ? strtoull(argv[1], nullptr, 10) : 0;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &rank_count);

    const operand_kind kinds[] = {{"byte,xor", MPI_BYTE, MPI_BXOR},
                                  {"double,sum", MPI_DOUBLE, MPI_SUM},
                                  {"float,sum", MPI_FLOAT, MPI_SUM},
                                  {"double,max", MPI_DOUBLE, MPI_MAX},
                                  {"float,min", MPI_FLOAT, MPI_MIN},
                                  {"complex,sum", MPI_C_DOUBLE_COMPLEX, MPI_SUM},
                                  {"int,sum", MPI_INT, MPI_SUM},
                                  {"int,prod", MPI_INT, MPI_PROD},
                                  {"int,land", MPI_INT, MPI_LAND},
                                  {"long,max", MPI_LONG, MPI_MAX},
                                  {"short,min", MPI_SHORT, MPI_MIN},
                                  {"2int,minloc", MPI_2INT, MPI_MINLOC},
                                  {"double_int,maxloc", MPI_DOUBLE_INT, MPI_MAXLOC}};

    sendbuf = malloc(max_bytes + 1);
    recvbuf = malloc(max_bytes + 1);
    if (!max_bytes || max_bytes > INT32_MAX || !sendbuf || !recvbuf || rank_count > MAX_RANKS)
        return MPI_Abort(MPI_COMM_WORLD, 2);
    memset(sendbuf, 0x3F, max_bytes);
    memset(recvbuf, 0, max_bytes);

    time_and_print(TUTTI_BARRIER, kinds[0], 1);
    for (tutti_collective collective = 0; collective < TUTTI_COLLECTIVE_COUNT; collective++)
        if (collective != TUTTI_BARRIER) time_sizes(collective, kinds, TUTTI_COUNT(kinds), max_bytes);
    return MPI_Finalize();
}
