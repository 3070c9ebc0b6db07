/* lost_workers freeze|kill, on 7 ranks of one host: workers are lost one after another, more than any code covers.
 * Every result must be right, and redundancy must be restored. The data are small integers, so sums are
 * nearly exact. */
#include "coded/expect.h"
#include "util/base.h"

#include <math.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

constexpr int RANK_COUNT = 7;
constexpr int MATRIX_SIZE = 300;

static double a[MATRIX_SIZE * MATRIX_SIZE], x[MATRIX_SIZE], y[MATRIX_SIZE];
static int32_t row_starts[MATRIX_SIZE + 1], column_indices[MATRIX_SIZE * MATRIX_SIZE];
static int pids[RANK_COUNT];

typedef struct {
    tutti_team *team;
    tutti_operator *dense, *sparse;
    tutti_layer *layer;
} team_objects;

static void expect_product(tutti_status status, const char *description)
{
    expect(!status, description);
    for (int i = 0; i < MATRIX_SIZE; i++) {
        double sum = 0;
        for (int j = 0; j < MATRIX_SIZE; j++) sum += a[i * MATRIX_SIZE + j] * x[j];
        expect(fabs(y[i] - sum) <= 1e-10 * sum, description);
        y[i] = NAN;
    }
    for (int j = 0; j < MATRIX_SIZE; j++) x[j] = fmod(x[j] + j, 9) + 1;
}

/* Multiplies until, 20 times in a row, all three objects report `lost_count` lost workers and tolerate one more. */
static void run_until_protected(const team_objects *objects, int lost_count)
{
    const tutti_progress *progress = tutti_team_progress(objects->team);
    double deadline = tutti_now() + 60;
    int protected_count = 0;
    while (protected_count < 20) {
        expect(tutti_now() < deadline, "protection returns");
        expect_product(tutti_operator_apply(objects->dense, x, y, 1, &last_error), "dense");
        bool is_protected = progress->survives >= 1 && !progress->recomputed;
        expect_product(tutti_operator_apply(objects->sparse, x, y, 1, &last_error), "sparse");
        is_protected &= progress->survives >= 1 && !progress->recomputed;
        expect_product(tutti_layer_forward(objects->layer, x, y, 1, &last_error), "layer");
        is_protected &= progress->survives >= 1 && progress->lost == lost_count;
        protected_count = is_protected ? protected_count + 1 : 0;
    }

    tutti_matrix left = {TUTTI_REAL, MATRIX_SIZE, MATRIX_SIZE, a};
    tutti_matrix right = {TUTTI_REAL, MATRIX_SIZE, 1, x};
    expect_product(tutti_matmul(objects->team, &left, &right, y, nullptr, &last_error), "matmul");
}

static team_objects create_objects(tutti_team *team)
{
    for (int i = 0; i < MATRIX_SIZE * MATRIX_SIZE; i++) {
        a[i] = i * 7 % 11 + 1;
        column_indices[i] = i % MATRIX_SIZE;
        row_starts[i / MATRIX_SIZE + 1] = i + 1;
    }

    team_objects objects = {.team = team};
    tutti_matrix dense = {TUTTI_REAL, MATRIX_SIZE, MATRIX_SIZE, a};
    tutti_sparse_matrix sparse = {TUTTI_REAL,         MATRIX_SIZE, MATRIX_SIZE,    (size_t)MATRIX_SIZE * MATRIX_SIZE,
                                  sizeof *row_starts, row_starts,  column_indices, a};
    expect(!tutti_operator_create(team, &dense, &(tutti_operator_options){.storage = 1.5}, &objects.dense, &last_error),
           "dense");
    expect(!tutti_operator_create_sparse(team, &sparse, nullptr, &objects.sparse, &last_error), "sparse");
    expect(!tutti_layer_create(team, &dense, nullptr, &objects.layer, &last_error), "layer");
    return objects;
}

/* Without passes nothing waits for the frozen worker, and the updates for it would pile up to 400 MiB. */
static void fill_backlog(const team_objects *objects)
{
    constexpr int BATCH_SIZE = 2000;
    static double zeros[MATRIX_SIZE * BATCH_SIZE];
    kill(pids[6], SIGSTOP);
    for (int step = 0; step < 60; step++)
        expect(!tutti_layer_update(objects->layer, 1, zeros, zeros, BATCH_SIZE, &last_error), "update");
    kill(pids[6], SIGCONT);
}

static void run_root(tutti_team *team, int signal_number)
{
    team_objects objects = create_objects(team);
    run_until_protected(&objects, 0);
    if (signal_number == SIGSTOP) fill_backlog(&objects);
    for (int rank = 4; rank < RANK_COUNT; rank++) kill(pids[rank], SIGSTOP); /* more than the codes tolerate */
    run_until_protected(&objects, 3);
    for (int rank = 4; rank < RANK_COUNT; rank++) kill(pids[rank], SIGCONT);

    for (int lost_count = 0; lost_count <= 3; lost_count++) {
        if (lost_count) kill(pids[lost_count], signal_number);
        run_until_protected(&objects, lost_count);
    }

    if (signal_number == SIGKILL) {
        for (int rank = 4; rank < RANK_COUNT; rank++) kill(pids[rank], SIGKILL);
        tutti_status status = TUTTI_OK;
        while (!status) status = tutti_operator_apply(objects.dense, x, y, 1, &last_error);
        expect(status == TUTTI_MPI && strstr(last_error.message, "no worker is left"), "losing all is an error");
    }

    tutti_operator_free(objects.dense);
    tutti_operator_free(objects.sparse);
    tutti_layer_free(objects.layer);
}

int main(int argc, char **argv)
{
    int rank, rank_count;
    int pid = getpid();
    MPI_Init(nullptr, nullptr);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &rank_count);
    expect(argc == 2 && rank_count == RANK_COUNT, "one argument and 7 ranks");
    MPI_Gather(&pid, 1, MPI_INT, pids, 1, MPI_INT, 0, MPI_COMM_WORLD);
    tutti_team *team;
    expect(!tutti_team_create(MPI_COMM_WORLD, nullptr, &team, &last_error), "team");
    bool uses_sigkill = !strcmp(argv[1], "kill");
    if (!rank) run_root(team, uses_sigkill ? SIGKILL : SIGSTOP);

    int abandoned_count = tutti_team_free(team);
    int lost_count = uses_sigkill ? 6 : 3;
    expect(abandoned_count == (rank == 0 ? lost_count : 0), "the lost workers are left behind");
    if (!rank) puts("all right");
    tutti_end_if_lost(EXIT_SUCCESS);
    MPI_Finalize();
    return EXIT_SUCCESS;
}
