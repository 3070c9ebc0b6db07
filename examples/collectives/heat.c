/* The program of docs/tutorial.md. It is plain MPI, and knows nothing of tutti.
 *
 * Heat spreads from the hot upper edge of a plate, of which each rank owns a strip of rows. In every step, a rank
 * exchanges a row with each of its two neighbours, and all ranks add up the heat in each column. */
#include <mpi.h>
#include <stdio.h>
#include <string.h>

enum { ROW_COUNT = 4, COLUMN_COUNT = 16384, STEP_COUNT = 20 };

/* The first and the last row are copies of the neighbours' rows, or the edges of the plate. */
static double strip[ROW_COUNT + 2][COLUMN_COUNT];

static void exchange_rows(int rank, int rank_count)
{
    int above = rank > 0 ? rank - 1 : MPI_PROC_NULL;
    int below = rank < rank_count - 1 ? rank + 1 : MPI_PROC_NULL;
    MPI_Sendrecv(strip[1], COLUMN_COUNT, MPI_DOUBLE, above, 0, strip[ROW_COUNT + 1], COLUMN_COUNT, MPI_DOUBLE, below, 0,
                 MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MPI_Sendrecv(strip[ROW_COUNT], COLUMN_COUNT, MPI_DOUBLE, below, 0, strip[0], COLUMN_COUNT, MPI_DOUBLE, above, 0,
                 MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

static void spread_heat(void)
{
    static double old[ROW_COUNT + 2][COLUMN_COUNT];
    memcpy(old, strip, sizeof old);

    for (int row = 1; row <= ROW_COUNT; row++)
        for (int column = 1; column < COLUMN_COUNT - 1; column++)
            strip[row][column] =
                (old[row - 1][column] + old[row + 1][column] + old[row][column - 1] + old[row][column + 1]) / 4;
}

static void add_columns(double heat[COLUMN_COUNT])
{
    memset(heat, 0, COLUMN_COUNT * sizeof *heat);
    for (int row = 1; row <= ROW_COUNT; row++)
        for (int column = 0; column < COLUMN_COUNT; column++) heat[column] += strip[row][column];

    MPI_Allreduce(MPI_IN_PLACE, heat, COLUMN_COUNT, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
}

int main(int argc, char **argv)
{
    int rank, rank_count;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &rank_count);

    /* The plate starts at 20 degrees, and its upper edge stays at 100. */
    for (int row = 0; row < ROW_COUNT + 2; row++)
        for (int column = 0; column < COLUMN_COUNT; column++) strip[row][column] = rank == 0 && row == 0 ? 100 : 20;

    static double heat[COLUMN_COUNT];
    MPI_Barrier(MPI_COMM_WORLD);
    double start_time = MPI_Wtime();
    for (int step = 0; step < STEP_COUNT; step++) {
        exchange_rows(rank, rank_count);
        spread_heat();
        add_columns(heat);
    }

    if (rank == 0) {
        printf("mean temperature: %.4f\n", heat[COLUMN_COUNT / 2] / (ROW_COUNT * rank_count));
        printf("%d steps took %.3f s\n", STEP_COUNT, MPI_Wtime() - start_time);
    }
    return MPI_Finalize();
}
