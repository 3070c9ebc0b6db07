/* Usage: simulated native|tutti COLLECTIVE:BYTES...
 * Times one call of each case on the simulator's clock, from a common start to the last rank's return. BYTES is the
 * whole vector. Vectors of up to 64 KiB are checked; longer ones share memory between ranks, to fit one machine. */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/types.h>
#include <tutti/tutti.h>

#ifndef SMPI_SHARED_MALLOC /* outside SMPI it only has to compile */
#define SMPI_SHARED_MALLOC malloc
#define SMPI_SHARED_FREE free
#define smpi_execute(seconds) (void)(seconds)
#endif

constexpr int MAX_CHECKED_BYTES = 64 << 10;

static int rank, rank_count;
static bool uses_tutti;

/* Replaces posix_fallocate; see ./simulate. */
int mock_fallocate(int file, off_t offset, off_t bytes);
int mock_fallocate(int, off_t, off_t)
{
    return ENOSPC;
}

static void call_collective(const char *name, int *send, int *receive, int count)
{
    MPI_Comm world = MPI_COMM_WORLD;
    if (!strcmp(name, "bcast"))
        (uses_tutti ? tutti_bcast : PMPI_Bcast)(rank ? receive : send, count, MPI_UNSIGNED, 0, world);
    if (!strcmp(name, "allreduce"))
        (uses_tutti ? tutti_allreduce : PMPI_Allreduce)(send, receive, count, MPI_UNSIGNED, MPI_SUM, world);
    if (!strcmp(name, "allgather"))
        (uses_tutti ? tutti_allgather : PMPI_Allgather)(send, count, MPI_UNSIGNED, receive, count, MPI_UNSIGNED, world);
    if (!strcmp(name, "alltoall"))
        (uses_tutti ? tutti_alltoall : PMPI_Alltoall)(send, count, MPI_UNSIGNED, receive, count, MPI_UNSIGNED, world);
    if (!strcmp(name, "barrier")) (uses_tutti ? tutti_barrier : PMPI_Barrier)(world);
}

/* Every rank sends rank + i as its word i. */
static int get_expected_word(const char *name, int i, int count)
{
    if (!strcmp(name, "allreduce")) return rank_count * (rank_count - 1) / 2 + rank_count * i;
    if (!strcmp(name, "allgather")) return i / count + i % count;
    if (!strcmp(name, "alltoall")) return i / count + rank * count + i % count;
    return !strcmp(name, "bcast") && rank ? i : 0;
}

static void time_case(const char *name, long bytes)
{
    int word_count = (int)(bytes / 4);
    bool has_blocks = !strcmp(name, "allgather") || !strcmp(name, "alltoall");
    int count = has_blocks ? word_count / rank_count : word_count;
    bool is_checked = bytes <= MAX_CHECKED_BYTES;
    int *send = is_checked ? calloc(2, bytes) : SMPI_SHARED_MALLOC(2 * bytes);
    int *receive = send + word_count;
    for (int i = 0; is_checked && i < word_count; i++) send[i] = rank + i;

    double start = MPI_Wtime() + 1;
    PMPI_Bcast(&start, 1, MPI_DOUBLE, 0, MPI_COMM_WORLD);
    smpi_execute(start - MPI_Wtime());
    call_collective(name, send, receive, count);
    double local_seconds = MPI_Wtime() - start;
    smpi_execute(start + 1 - MPI_Wtime()); /* the reduction below must not disturb the slower ranks */

    for (int i = 0; is_checked && i < word_count; i++)
        if (receive[i] != get_expected_word(name, i, count)) MPI_Abort(MPI_COMM_WORLD, 1);

    double max_seconds;
    PMPI_Reduce(&local_seconds, &max_seconds, 1, MPI_DOUBLE, MPI_MAX, 0, MPI_COMM_WORLD);
    if (rank == 0) printf("%s:%ld %g\n", name, bytes, max_seconds);
    fflush(stdout);

    if (is_checked) free(send);
    if (!is_checked) SMPI_SHARED_FREE(send);
}

/* Replaces MPI_Improbe, which SMPI lacks. tutti uses it only to drain unmatched packets at the end. */
int mock_improbe(int source, int tag, MPI_Comm comm, int *found, MPI_Message *message, MPI_Status *status);
int mock_improbe(int, int, MPI_Comm, int *found, MPI_Message *, MPI_Status *)
{
    *found = 0;
    return MPI_SUCCESS;
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &rank_count);

    tutti_error error;
    uses_tutti = !strcmp(argv[1], "tutti");
    if (uses_tutti && tutti_start(&error)) {
        fprintf(stderr, "%s\n", error.message);
        MPI_Abort(MPI_COMM_WORLD, 1);
    }

    for (int i = 2; i < argc; i++) {
        char name[32] = "";
        memcpy(name, argv[i], strcspn(argv[i], ":") % sizeof name);
        time_case(name, strtol(argv[i] + strlen(name) + 1, nullptr, 10));
    }
    return MPI_Finalize();
}
