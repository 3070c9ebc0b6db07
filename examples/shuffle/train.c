/* Fits a line by stochastic gradient descent. Rank 0 holds the samples; every epoch, each other rank trains on a fresh
 * random batch of them, and the models are averaged.
 *
 *     mpiexec -n 5 ./train */
#include <stdio.h>
#include <tutti/coded.h>

enum { SAMPLE_COUNT = 10000, EPOCH_COUNT = 8 };

typedef struct {
    double x, y;
} sample;

static void update_model(double model[2], const sample *samples, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        double residual = model[0] * samples[i].x + model[1] - samples[i].y;
        model[0] -= 0.01 * residual * samples[i].x;
        model[1] -= 0.01 * residual;
    }
}

int main(int argc, char **argv)
{
    int rank, rank_count;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &rank_count);

    static sample samples[SAMPLE_COUNT];
    for (int i = 0; rank == 0 && i < SAMPLE_COUNT; i++)
        samples[i] = (sample){1.0 * i / SAMPLE_COUNT, 3.0 * i / SAMPLE_COUNT + 2};

    tutti_feed_options options = {
        .server = 0, .rows = SAMPLE_COUNT, .row_bytes = sizeof(sample), .cache_rows = SAMPLE_COUNT / 2};
    tutti_feed *feed = NULL;
    tutti_error error;
    tutti_status status = tutti_start(&error);
    if (!status) status = tutti_feed_create(MPI_COMM_WORLD, &options, rank == 0 ? samples : NULL, &feed, &error);

    double model[2] = {0};
    for (int epoch = 0; !status && epoch < EPOCH_COUNT; epoch++) {
        tutti_batch batch;
        tutti_shuffle_report report;
        status = tutti_feed_next(feed, TUTTI_ROUTE_AUTO, &batch, &report, &error);
        if (status) break;

        update_model(model, batch.data, batch.rows);
        for (int i = 0; i < 2; i++) model[i] *= 1.0 * batch.rows / SAMPLE_COUNT;
        MPI_Allreduce(MPI_IN_PLACE, model, 2, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
        if (rank == 0) printf("y = %.3f x + %.3f, after moving %zu bytes\n", model[0], model[1], report.wire_bytes);
    }

    if (rank == 0 && status) fprintf(stderr, "%s\n", error.message);
    tutti_feed_free(feed);
    MPI_Finalize();
    return status != TUTTI_OK;
}
