/* repeated_calls [NAME...]
 * Calls that repeat with the same arguments and new data, so that they take the fast path. */
#include "mpi/scenario.h"

#include <unistd.h>

constexpr int MAX_COUNT = 600;
constexpr int CALL_COUNT = 30;

static double input[MAX_RANKS * MAX_COUNT], output[MAX_RANKS * MAX_COUNT];

static double get_term(int source, int call, int index)
{
    return 1000.0 * call + index + source;
}

static double get_sum(int source_count, int call, int index)
{
    return source_count * (get_term(0, call, index) + (source_count - 1) / 2.0);
}

static void repeat_allreduce(int call, int count)
{
    MPI_Allreduce(MPI_IN_PLACE, input, count, MPI_DOUBLE, MPI_SUM, WORLD);
    for (int i = 0; i < count; i++) CHECK(input[i] == get_sum(rank_count, call, i));
}

static void repeat_reduce(int call, int count)
{
    MPI_Reduce(input, output, count, MPI_DOUBLE, MPI_SUM, 1, WORLD);
    for (int i = 0; rank == 1 && i < count; i++) CHECK(output[i] == get_sum(rank_count, call, i));
}

static void repeat_alltoall(int call, int count)
{
    MPI_Alltoall(input, count, MPI_DOUBLE, output, count, MPI_DOUBLE, WORLD);
    for (int i = 0; i < rank_count * count; i++)
        CHECK(output[i] == get_term(i / count, call, rank * count + i % count));
}

static void repeat_exscan(int call, int count)
{
    MPI_Exscan(input, output, count, MPI_DOUBLE, MPI_SUM, WORLD);
    for (int i = 0; rank > 0 && i < count; i++) CHECK(output[i] == get_sum(rank, call, i));
}

/* The last calls of each kind have a late rank each. The others then stop at different steps, with partial results in
 * scratch memory. */
static void calls_with_late_ranks(void)
{
    void (*const kinds[])(int call, int count) = {repeat_allreduce, repeat_reduce, repeat_alltoall, repeat_exscan};
    for (int kind = 0; kind < TUTTI_COUNT(kinds); kind++)
        for (int count = 1; count <= MAX_COUNT; count *= MAX_COUNT)
            for (int call = 0; call < CALL_COUNT; call++) {
                for (int i = 0; i < rank_count * count; i++) input[i] = get_term(rank, call, i);
                if (call == CALL_COUNT - 1 - rank) usleep(30000);
                kinds[kind](call, count);
            }
}

int main(int argc, char **argv)
{
    static const scenario scenarios[] = {SCENARIO(calls_with_late_ranks)};
    return run_scenarios(scenarios, TUTTI_COUNT(scenarios), argc, argv);
}
