/* Sums in which few ranks contribute to each element: their bits, and the bytes that they send. */
#include "mpi/scenario.h"

#include "util/random.h"

#include <dlfcn.h>
#include <math.h>

constexpr int COUNT = 50000;
constexpr int BLOCK_LENGTH = 500;

static long sent_bytes;

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): each MPI has its own parameter names
int PMPI_Isend(const void *buffer, int count, MPI_Datatype type, int peer, int tag, MPI_Comm comm, MPI_Request *request)
{
    if (type == MPI_BYTE) sent_bytes += count;
    return ((typeof(&PMPI_Isend))dlsym(RTLD_NEXT, "PMPI_Isend"))(buffer, count, type, peer, tag, comm, request);
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)

typedef enum { REVERSED_PIECES, CYCLIC_BLOCKS, OVERLAPPING_BLOCKS, PATTERN_COUNT } term_pattern;

static bool has_term(term_pattern pattern, int source, int index)
{
    if (pattern == REVERSED_PIECES) return index * rank_count / COUNT == rank_count - 1 - source;
    if (pattern == CYCLIC_BLOCKS) return index / BLOCK_LENGTH % rank_count == source;
    return index / (BLOCK_LENGTH + 7 * source) % 3 == 0;
}

/* The terms are integers whose sums are exact. */
static int64_t get_term(term_pattern pattern, int source, int index)
{
    tutti_random random = {(uint64_t)source * COUNT + index};
    return has_term(pattern, source, index) ? (int64_t)tutti_random_next(&random) >> 24 : 0;
}

/* Returns the bytes that all ranks have sent, divided by those of an Allgather with the same result. */
static double check_sum(term_pattern pattern, MPI_Datatype type, bool is_in_place)
{
    static union {
        int64_t integer;
        double real;
    } terms[COUNT], sums[COUNT];
    for (int i = 0; i < COUNT; i++) {
        terms[i].integer = get_term(pattern, rank, i);
        if (type == MPI_DOUBLE) terms[i].real = (double)terms[i].integer;
        sums[i].integer = is_in_place ? terms[i].integer : -1;
    }

    sent_bytes = 0;
    MPI_Allreduce(is_in_place ? MPI_IN_PLACE : terms, sums, COUNT, type, MPI_SUM, WORLD);
    long total_bytes = sent_bytes;
    PMPI_Allreduce(MPI_IN_PLACE, &total_bytes, 1, MPI_LONG, MPI_SUM, WORLD);

    for (int i = 0; i < COUNT; i++) {
        int64_t expected = 0;
        for (int source = 0; source < rank_count; source++) expected += get_term(pattern, source, i);
        CHECK(type == MPI_DOUBLE ? sums[i].real == (double)expected : sums[i].integer == expected);
    }
    return (double)total_bytes / ((rank_count - 1.0) * sizeof sums);
}

/* Needs one rank on each host. A sum of doubles may send one more byte for each term. */
static void disjoint_terms_cross_each_link_once(void)
{
    for (term_pattern pattern = 0; pattern < PATTERN_COUNT; pattern++)
        for (int variant = 0; variant < 4; variant++) {
            MPI_Datatype type = variant & 1 ? MPI_DOUBLE : MPI_INT64_T;
            double ratio = check_sum(pattern, type, variant & 2);
            if (rank == 0) printf("pattern %d, variant %d: %.3f\n", pattern, variant, ratio);
            if (pattern != OVERLAPPING_BLOCKS) CHECK(ratio > 0.9 && ratio < (type == MPI_DOUBLE ? 1.22 : 1.08));
        }
}

/* A sum of zeros is -0.0 only if all terms are. A result then differs from an operand in one bit. */
static void zeros_keep_their_signs(void)
{
    static double terms[COUNT], sums[COUNT];
    for (int i = 0; i < COUNT; i++)
        terms[i] = i / BLOCK_LENGTH % 4 == 0 || has_term(CYCLIC_BLOCKS, rank, i) ? -0.0 : 0.0;

    MPI_Allreduce(terms, sums, COUNT, MPI_DOUBLE, MPI_SUM, WORLD);
    for (int i = 0; i < COUNT; i++) CHECK(sums[i] == 0 && (signbit(sums[i]) != 0) == (i / BLOCK_LENGTH % 4 == 0));
}

int main(int argc, char **argv)
{
    static const scenario scenarios[] = {SCENARIO(disjoint_terms_cross_each_link_once),
                                         SCENARIO(zeros_keep_their_signs)};
    return run_scenarios(scenarios, TUTTI_COUNT(scenarios), argc, argv);
}
