/* One team runs every kind of call in turn, on 9 ranks, while two of its workers are frozen by SIGSTOP; afterwards
 * they must have caught up. Every result is compared with a plain loop. */
#include "coded/expect.h"
#include "util/base.h"
#include "util/random.h"

#include <math.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <tutti/coded.h>
#include <unistd.h>

constexpr int RANK_COUNT = 9;

/* The operands exceed MPI's eager limits. */
constexpr int ROW_COUNT = 203;
constexpr int INNER_COUNT = 151;
constexpr int BATCH_SIZE = 33;

static double a[ROW_COUNT * INNER_COUNT], x[INNER_COUNT * BATCH_SIZE], gradient[ROW_COUNT * BATCH_SIZE],
    y[ROW_COUNT * INNER_COUNT];
static tutti_random generator;

static void fill_random(double *values, int count)
{
    for (int i = 0; i < count; i++) values[i] = tutti_random_unit(&generator) - 0.5;
}

/* `y` must equal A x or, if `is_transposed`, A' gradient. */
static void expect_product(bool is_transposed, const char *description)
{
    int row_count = is_transposed ? INNER_COUNT : ROW_COUNT;
    int inner_count = is_transposed ? ROW_COUNT : INNER_COUNT;
    const double *operand = is_transposed ? gradient : x;

    for (int row = 0; row < row_count; row++) {
        for (int column = 0; column < BATCH_SIZE; column++) {
            double expected = 0;
            for (int k = 0; k < inner_count; k++) {
                double entry = is_transposed ? a[k * INNER_COUNT + row] : a[row * INNER_COUNT + k];
                expected += entry * operand[k * BATCH_SIZE + column];
            }
            expect(fabs(y[row * BATCH_SIZE + column] - expected) < 1e-9, description);
        }
    }
}

static void check_training_step(tutti_layer *layer)
{
    fill_random(x, INNER_COUNT * BATCH_SIZE);
    fill_random(gradient, ROW_COUNT * BATCH_SIZE);
    expect(!tutti_layer_forward(layer, x, y, BATCH_SIZE, &last_error), "forward");
    expect_product(false, "forward's result");
    expect(!tutti_layer_backward(layer, gradient, y, BATCH_SIZE, &last_error), "backward");
    expect_product(true, "backward's result");

    expect(!tutti_layer_update(layer, 0.1, gradient, x, BATCH_SIZE, &last_error), "update");
    for (int i = 0; i < ROW_COUNT * INNER_COUNT; i++)
        for (int j = 0; j < BATCH_SIZE; j++)
            a[i] -= 0.1 * gradient[i / INNER_COUNT * BATCH_SIZE + j] * x[i % INNER_COUNT * BATCH_SIZE + j];
}

static void set_frozen(const int *pids, int first_rank, bool is_frozen)
{
    for (int rank = first_rank; rank < first_rank + 2; rank++) kill(pids[rank], is_frozen ? SIGSTOP : SIGCONT);
}

static void check_all_products(tutti_team *team, tutti_operator *const *operators, int count)
{
    for (int round = 0; round < 8 * count; round++) {
        fill_random(x, INNER_COUNT * BATCH_SIZE);
        expect(!tutti_operator_apply(operators[round % count], x, y, BATCH_SIZE, &last_error), "apply");
        expect_product(false, "apply's result");
    }

    const char *codes[] = {nullptr, "product", "polynomial", "matdot", "polydot", "entangled"};
    for (int i = 0; i < TUTTI_COUNT(codes); i++) {
        fill_random(x, INNER_COUNT * BATCH_SIZE);
        expect(!tutti_matmul(team, &(tutti_matrix){TUTTI_REAL, ROW_COUNT, INNER_COUNT, a},
                             &(tutti_matrix){TUTTI_REAL, INNER_COUNT, BATCH_SIZE, x}, y,
                             &(tutti_matmul_options){codes[i], .stragglers = 2}, &last_error),
               "matmul");
        expect_product(false, "matmul's result");
    }
}

static void check_operators(tutti_team *team, const int *pids)
{
    const char *codes[] = {"mds", "lt", "raptor", "lt-feedback", "replicate"};
    tutti_operator *operators[TUTTI_COUNT(codes)];
    for (int i = 0; i < TUTTI_COUNT(codes); i++)
        expect(!tutti_operator_create(team, &(tutti_matrix){TUTTI_REAL, ROW_COUNT, INNER_COUNT, a},
                                      &(tutti_operator_options){codes[i], .storage = 2.5}, &operators[i], &last_error),
               codes[i]);

    x[5] = NAN;
    expect(tutti_operator_apply(operators[0], x, y, BATCH_SIZE, &last_error) == TUTTI_INVALID, "NaN is refused");

    for (int first_rank = 1; first_rank < 5; first_rank += 2) {
        set_frozen(pids, first_rank, true);
        check_all_products(team, operators, TUTTI_COUNT(codes));
        expect(!tutti_operator_apply(operators[0], x, y, BATCH_SIZE, &last_error), "apply");
        expect(tutti_team_progress(team)->late[first_rank], "a frozen rank is late");
        set_frozen(pids, first_rank, false);
    }
    for (int i = 0; i < TUTTI_COUNT(codes); i++) tutti_operator_free(operators[i]);
}

/* With two of eight frozen, the split 2,2 needs all others, those that were frozen before included. */
static void check_layer(tutti_team *team, const int *pids, const char *code, int split)
{
    tutti_layer *layer = nullptr;
    tutti_matrix weights = {TUTTI_REAL, ROW_COUNT, INNER_COUNT, a};

    /* The workers that were frozen last may still count as lost. */
    bool is_complete = false;
    while (!is_complete) {
        tutti_layer_free(layer);
        expect(
            !tutti_layer_create(team, &weights, &(tutti_layer_options){code, .split = {2, split}}, &layer, &last_error),
            "layer");
        expect(!tutti_layer_forward(layer, x, y, BATCH_SIZE, &last_error), "forward");
        is_complete = !tutti_team_progress(team)->lost && (code || tutti_team_progress(team)->survives == 2);
    }

    bool is_coded = tutti_team_progress(team)->survives == 2;
    expect(is_coded == !code, "the layer survives two stragglers");

    for (int first_rank = 1; first_rank < RANK_COUNT; first_rank += 2) {
        set_frozen(pids, first_rank, is_coded);
        for (int step = 0; step < 3; step++) check_training_step(layer);
        set_frozen(pids, first_rank, false);
    }

    expect(!tutti_layer_weights(layer, y, &last_error), "weights");
    for (int i = 0; i < ROW_COUNT * INNER_COUNT; i++) expect(fabs(y[i] - a[i]) < 1e-10, "the weights have followed");
    tutti_layer_free(layer);
}

int main(void)
{
    int rank, rank_count;
    int pid = getpid();
    int pids[RANK_COUNT];
    MPI_Init(nullptr, nullptr);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &rank_count);
    expect(rank_count == RANK_COUNT, "9 ranks on one host");
    MPI_Gather(&pid, 1, MPI_INT, pids, 1, MPI_INT, 0, MPI_COMM_WORLD);

    tutti_team *team;
    expect(!tutti_team_create(MPI_COMM_WORLD, nullptr, &team, &last_error), "team");
    if (rank) {
        tutti_team_serve(team);
    } else {
        fill_random(a, ROW_COUNT * INNER_COUNT);
        check_operators(team, pids);
        check_layer(team, pids, nullptr, 2);
        check_layer(team, pids, "none", 3);
        puts("all right");
    }
    tutti_team_free(team);
    MPI_Finalize();
    return 0;
}
