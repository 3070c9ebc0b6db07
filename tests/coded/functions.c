/* The C interface of tutti/functions.h, on 5 ranks of one host, with and without frozen workers. */
#include "coded/expect.h"

#include <math.h>
#include <signal.h>
#include <string.h>
#include <tutti/functions.h>
#include <unistd.h>

constexpr int RANK_COUNT = 5;
constexpr int TASK_COUNT = 200;
constexpr int SHARD_COUNT = 11;
constexpr int BLOCK_COUNT = 5;
constexpr int BLOCK_ROWS = 13;
constexpr int ROW_COUNT = BLOCK_COUNT * BLOCK_ROWS;
constexpr int COLUMN_COUNT = 40;

static int pids[RANK_COUNT];
static int resident_count; /* shards that this rank has loaded and not released */

static tutti_status square_number(void *, tutti_invocation *call, tutti_error *error)
{
    long number = *(const long *)call->argument.data;
    long *result = tutti_invocation_allocate(call, sizeof *result);
    *result = number * number;
    if (number >= 0) return TUTTI_OK;

    snprintf(error->message, sizeof error->message, "%ld is negative", number);
    return TUTTI_LIMIT;
}

static tutti_status divide_by_shard(void *, tutti_invocation *call, tutti_error *)
{
    const double *shard = call->state ? call->state : call->shard.data;
    double *term = tutti_invocation_allocate_term(call, 1, 1, nullptr);
    term[0] = *(const double *)call->argument.data / *shard;
    memcpy(&term[1], &(int64_t){(int64_t)call->index}, sizeof(int64_t));
    return TUTTI_OK;
}

static tutti_status load_shard(void *, tutti_invocation *call, tutti_error *)
{
    call->state = malloc(call->shard.bytes);
    memcpy(call->state, call->shard.data, call->shard.bytes);
    resident_count++;
    return TUTTI_OK;
}

static void release_shard(void *, void *state)
{
    free(state);
    resident_count--;
}

static double get_entry(size_t row, size_t column)
{
    return row % COLUMN_COUNT > column ? 0 : (double)((row * 7 + column * 3) % 11 + 1);
}

static tutti_status load_block(void *, tutti_invocation *call, tutti_error *)
{
    double *block = tutti_invocation_allocate_block(call, TUTTI_REAL, BLOCK_ROWS, COLUMN_COUNT);
    for (size_t row = 0; row < BLOCK_ROWS; row++)
        for (size_t column = 0; column < COLUMN_COUNT; column++)
            block[row * COLUMN_COUNT + column] = get_entry(call->index * BLOCK_ROWS + row, column);
    return TUTTI_OK;
}

static void check_tasks(tutti_team *team)
{
    tutti_executor *executor;
    expect(!tutti_executor_create(team, nullptr, &executor, &last_error), "executor");
    for (long number = -1; number < TASK_COUNT - 1; number++)
        expect(!tutti_executor_submit(executor, "square", &(tutti_input){.data = &number, sizeof number}, nullptr,
                                      &last_error),
               "submit");
    expect(!tutti_executor_submit(executor, "absent", nullptr, nullptr, &last_error), "submit");

    bool is_finished[TASK_COUNT + 1] = {};
    for (int count = 0; count <= TASK_COUNT; count++) {
        tutti_task_result result;
        expect(!tutti_executor_wait(executor, INFINITY, &last_error), "wait");
        expect(tutti_executor_take_result(executor, &result) && !is_finished[result.id], "one result for each task");
        is_finished[result.id] = true;

        long number = result.id - 1;
        if (result.id == TASK_COUNT)
            expect(result.status == TUTTI_INVALID && strstr(result.message, "'absent'"), "an unknown name");
        else
            expect(result.status == (number < 0 ? TUTTI_LIMIT : TUTTI_OK) &&
                       *(const long *)result.value.data == number * number,
                   "the status and the value");
    }

    for (long number = 0; number < TASK_COUNT; number++)
        expect(!tutti_executor_submit(executor, "square", &(tutti_input){.data = &number, sizeof number}, nullptr,
                                      &last_error),
               "tasks that are dropped");
    tutti_executor_free(executor);
}

static tutti_sum *create_sum(tutti_team *team, const char *function)
{
    double divisors[SHARD_COUNT];
    tutti_input shards[SHARD_COUNT];
    for (int index = 0; index < SHARD_COUNT; index++) {
        divisors[index] = index + 1;
        shards[index] = (tutti_input){&divisors[index], sizeof(double), nullptr};
    }

    tutti_sum *sum;
    expect(!tutti_sum_create(team, function, shards, SHARD_COUNT, nullptr, &sum, &last_error), "sum");
    return sum;
}

static double evaluate_sum(tutti_sum *sum)
{
    double numerator = 0.1;
    tutti_sum_result result;
    expect(!tutti_sum_evaluate(sum, &(tutti_input){&numerator, sizeof numerator, nullptr}, &result, &last_error),
           "evaluate");
    expect(result.integers[0] == SHARD_COUNT * (SHARD_COUNT - 1) / 2, "each shard counts once");

    double expected = 0;
    for (int index = 0; index < SHARD_COUNT; index++) expected += numerator / (index + 1);
    expect(fabs(result.reals[0] - expected) < 1e-15, "the serial sum");
    return result.reals[0];
}

/* With a unit vector, the bound on each entry demands exact zeros. */
static void check_products(tutti_operator *a)
{
    double x[ROW_COUNT] = {[5] = 1};
    double y[ROW_COUNT];
    expect(!tutti_operator_apply(a, x, y, 1, &last_error), "apply");
    for (size_t row = 0; row < ROW_COUNT; row++)
        expect(fabs(y[row] - get_entry(row, 5)) <= 1e-10 * get_entry(row, 5), "a column");

    expect(!tutti_operator_apply_transposed(a, x, y, 1, &last_error), "apply the transpose");
    for (size_t column = 0; column < COLUMN_COUNT; column++)
        expect(fabs(y[column] - get_entry(5, column)) <= 1e-10 * get_entry(5, column), "a row");
}

static void run_root(tutti_team *team)
{
    tutti_operator *a;
    expect(tutti_operator_create_from_function(team, "square", &(tutti_input){&(long){-3}, sizeof(long), nullptr}, 1,
                                               nullptr, &a, &last_error) == TUTTI_LIMIT,
           "the loader's status");
    expect(strstr(last_error.message, "block 0: -3 is negative"), "the loader's message");
    expect(*(const long *)tutti_team_take_failure(team).data == 9 && !tutti_team_take_failure(team).bytes, "details");

    expect(!tutti_operator_create_from_function(team, "block", nullptr, BLOCK_COUNT, nullptr, &a, &last_error),
           "operator");
    expect(tutti_operator_get_shape(a).rows == ROW_COUNT, "the shape");
    tutti_sum *plain_sum = create_sum(team, "divide");
    tutti_sum *loaded_sum = create_sum(team, "divide-loaded");
    double expected_total = evaluate_sum(plain_sum);

    for (int frozen_count = 0; frozen_count <= 2; frozen_count += 2) {
        for (int rank = 1; rank <= frozen_count; rank++) kill(pids[rank], SIGSTOP);
        check_products(a);
        check_tasks(team);
        expect(evaluate_sum(plain_sum) == expected_total && evaluate_sum(loaded_sum) == expected_total,
               "the same bits");
    }

    for (int rank = 1; rank < RANK_COUNT; rank++) kill(pids[rank], SIGCONT);
    do check_products(a);
    while (tutti_team_progress(team)->lost);
    expect(evaluate_sum(loaded_sum) == expected_total, "after the workers are back");

    tutti_sum_free(plain_sum);
    tutti_sum_free(loaded_sum);
    tutti_operator_free(a);
}

int main(void)
{
    int rank, rank_count, thread_level;
    int pid = getpid();
    MPI_Init_thread(nullptr, nullptr, MPI_THREAD_SERIALIZED, &thread_level);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &rank_count);
    expect(rank_count == RANK_COUNT, "5 ranks");
    MPI_Gather(&pid, 1, MPI_INT, pids, 1, MPI_INT, 0, MPI_COMM_WORLD);

    const struct {
        const char *name;
        tutti_function function;
    } functions[] = {{"square", {.run = square_number}},
                     {"divide", {.run = divide_by_shard}},
                     {"divide-loaded", {.run = divide_by_shard, .load = load_shard, .release = release_shard}},
                     {"block", {.run = load_block}}};
    tutti_team *team;
    expect(!tutti_team_create(MPI_COMM_WORLD, nullptr, &team, &last_error), "team");
    for (size_t i = 0; i < sizeof functions / sizeof *functions; i++)
        expect(!tutti_team_register(team, functions[i].name, &functions[i].function, &last_error), "register");
    expect(tutti_team_register(team, "square", &functions[0].function, &last_error) == TUTTI_INVALID,
           "a name is taken");

    if (!rank) run_root(team);
    tutti_team_free(team);
    expect(resident_count == 0, "every shard is released");
    if (!rank) puts("all right");
    tutti_end_if_lost(EXIT_SUCCESS);
    MPI_Finalize();
    return EXIT_SUCCESS;
}
