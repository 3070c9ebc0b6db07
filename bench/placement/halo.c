/* Usage: halo FACE_BYTES STEPS [periodic]
 * A plain MPI program: a 3-D halo exchange on a grid that may be reordered. Checks every face, and prints the seconds
 * per step. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

enum { AXIS_COUNT = 3, FACE_COUNT = 2 * AXIS_COUNT };

/* `faces` has `length` words for the face that is sent, then as many for each face that is received. */
static void exchange_faces(MPI_Comm grid, const int *neighbours, int *faces, int length, int step)
{
    int rank;
    MPI_Comm_rank(grid, &rank);
    int *sent = faces, *received = faces + length;
    sent[0] = rank + step;
    sent[length - 1] = rank + step;

    MPI_Request requests[2 * FACE_COUNT];
    MPI_Status statuses[2 * FACE_COUNT];
    for (int face = 0; face < FACE_COUNT; face++) {
        int opposite_face = face ^ 1;
        MPI_Irecv(received + (size_t)face * length, length, MPI_INT, neighbours[face], opposite_face, grid,
                  &requests[face]);
    }
    for (int face = 0; face < FACE_COUNT; face++)
        MPI_Isend(sent, length, MPI_INT, neighbours[face], face, grid, &requests[FACE_COUNT + face]);
    MPI_Waitall(2 * FACE_COUNT, requests, statuses);

    for (int face = 0; face < FACE_COUNT; face++) {
        int last_word = received[(size_t)(face + 1) * length - 1];
        if (neighbours[face] != MPI_PROC_NULL && last_word != neighbours[face] + step) MPI_Abort(grid, EXIT_FAILURE);
    }
}

static MPI_Comm create_grid(int is_periodic, int neighbours[FACE_COUNT])
{
    int rank_count;
    int dimensions[AXIS_COUNT] = {0};
    MPI_Comm_size(MPI_COMM_WORLD, &rank_count);
    MPI_Dims_create(rank_count, AXIS_COUNT, dimensions);

    MPI_Comm grid;
    int periods[AXIS_COUNT] = {is_periodic, is_periodic, is_periodic};
    MPI_Cart_create(MPI_COMM_WORLD, AXIS_COUNT, dimensions, periods, 1, &grid);
    for (int axis = 0; axis < AXIS_COUNT; axis++)
        MPI_Cart_shift(grid, axis, 1, &neighbours[2 * axis], &neighbours[2 * axis + 1]);
    return grid;
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    if (argc < 3) return MPI_Abort(MPI_COMM_WORLD, EXIT_FAILURE);

    int length = (int)(strtol(argv[1], NULL, 10) / 4);
    int step_count = (int)strtol(argv[2], NULL, 10);
    int *faces = length > 0 ? calloc(length, (1 + FACE_COUNT) * sizeof *faces) : NULL;
    if (!faces) return MPI_Abort(MPI_COMM_WORLD, EXIT_FAILURE);

    int rank, neighbours[FACE_COUNT];
    MPI_Comm grid = create_grid(argc > 3, neighbours);
    MPI_Comm_rank(grid, &rank);
    exchange_faces(grid, neighbours, faces, length, 0);

    MPI_Barrier(grid);
    double start = MPI_Wtime();
    for (int step = 1; step <= step_count; step++) exchange_faces(grid, neighbours, faces, length, step);
    MPI_Barrier(grid);
    if (rank == 0) printf("%.9f\n", (MPI_Wtime() - start) / step_count);

    free(faces);
    return MPI_Finalize();
}
