/* Runs the checks that the arguments name. "start" calls tutti_start. "halve" splits the communicator into the even and
 * the odd ranks, in reverse order, and "shrink" splits off the last rank. */
#include "checks.h"

static const struct {
    const char *name;
    void (*run)(test_group group);
} checks[] = {
    {"load", check_load}, {"skew", check_skew},           {"keys", check_keys},       {"bad-jobs", check_bad_jobs},
    {"feed", check_feed}, {"bad-feeds", check_bad_feeds}, {"unified", check_unified},
};

static void run_check(const char *name, test_group group)
{
    int index = 0;
    while (index < TUTTI_COUNT(checks) && strcmp(name, checks[index].name) != 0) index++;

    CHECK(index < TUTTI_COUNT(checks));
    checks[index].run(group);
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    test_group group = {.comm = MPI_COMM_WORLD};
    for (int i = 1; i < argc; i++) {
        MPI_Comm_rank(group.comm, &group.rank);
        MPI_Comm_size(group.comm, &group.rank_count);

        if (!strcmp(argv[i], "start"))
            CHECK(!tutti_start(nullptr));
        else if (!strcmp(argv[i], "halve"))
            MPI_Comm_split(group.comm, group.rank % 2, -group.rank, &group.comm);
        else if (!strcmp(argv[i], "shrink"))
            MPI_Comm_split(group.comm, group.rank == group.rank_count - 1, 0, &group.comm);
        else
            run_check(argv[i], group);
    }
    return MPI_Finalize();
}
