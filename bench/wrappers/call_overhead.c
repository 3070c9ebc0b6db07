/* Prints the nanoseconds of MPI calls that return at once. The difference between two runs is the cost of wrapping. */
#include <mpi.h>
#include <stdio.h>

constexpr int ITERATION_COUNT = 100'000;
constexpr int REPEAT_COUNT = 25;

static int value;

static void call_send(MPI_Comm comm)
{
    MPI_Send(&value, 1, MPI_INT, MPI_PROC_NULL, 0, comm);
}

static void call_irecv_and_wait(MPI_Comm comm)
{
    MPI_Request request;
    MPI_Irecv(&value, 1, MPI_INT, MPI_PROC_NULL, 0, comm, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

static void call_iprobe(MPI_Comm comm)
{
    MPI_Iprobe(MPI_PROC_NULL, 0, comm, &value, MPI_STATUS_IGNORE);
}

static void call_allreduce(MPI_Comm comm)
{
    MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_INT, MPI_MAX, comm);
}

static double measure_nanoseconds(void (*make_calls)(MPI_Comm), MPI_Comm comm)
{
    double min_seconds = 1;
    for (int repeat = 0; repeat < REPEAT_COUNT; repeat++) {
        double start = MPI_Wtime();
        for (int i = 0; i < ITERATION_COUNT; i++) make_calls(comm);
        double seconds = (MPI_Wtime() - start) / ITERATION_COUNT;
        if (seconds < min_seconds) min_seconds = seconds;
    }
    return 1e9 * min_seconds;
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*make_calls)(MPI_Comm);
        int call_count;
    } cases[] = {{"send", call_send, 1},
                 {"irecv, wait", call_irecv_and_wait, 2},
                 {"iprobe", call_iprobe, 1},
                 {"allreduce", call_allreduce, 1}};

    MPI_Comm duplicate;
    MPI_Init(&argc, &argv);
    MPI_Comm_dup(MPI_COMM_WORLD, &duplicate);
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        double on_world = measure_nanoseconds(cases[i].make_calls, MPI_COMM_WORLD) / cases[i].call_count;
        double on_duplicate = measure_nanoseconds(cases[i].make_calls, duplicate) / cases[i].call_count;
        printf("%-12s %5.1f ns on MPI_COMM_WORLD, %5.1f ns on a duplicate\n", cases[i].name, on_world, on_duplicate);
    }
    return MPI_Finalize();
}
