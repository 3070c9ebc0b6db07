/* Running the program's own functions on workers that may stall or die: independent tasks, sums over shards, and
 * operators whose blocks a function loads. See docs/functions.md.
 *
 * Every rank registers the functions by name, and the root refers to them by that name. A function runs on the thread
 * that serves, while a second thread tells the root that the worker is alive. MPI must therefore be initialised with
 * MPI_THREAD_SERIALIZED, or with MPI_THREAD_MULTIPLE if a function calls MPI itself.
 *
 * A FUNCTION MAY RUN MORE THAN ONCE for the same input, also on two workers at the same time. */
#ifndef TUTTI_FUNCTIONS_H
#define TUTTI_FUNCTIONS_H

#include <tutti/coded.h>

#ifdef __cplusplus
extern "C" {
#endif

enum { TUTTI_MAX_FUNCTION_NAME = 31 };

/* Input for a function: `bytes` at `data`, followed by the contents of `next` unless that is NULL. It is copied. */
typedef struct tutti_input {
    const void *data;
    size_t bytes;
    const struct tutti_input *next;
} tutti_input;

/* One invocation of a function. Its bytes are aligned to 8, and valid until the function returns. */
typedef struct {
    tutti_bytes argument; /* of the task or the operator, or the parameters of the sum */
    size_t index;         /* of the shard or the block */
    tutti_bytes shard;    /* in `run`, it is empty if the function has `load` */
    void *state;          /* set by `load`, and passed to `run` for the same shard */
} tutti_invocation;

typedef struct {
    /* Writes its result to memory from one of the three tutti_invocation_allocate functions. */
    tutti_status (*run)(void *context, tutti_invocation *call, tutti_error *error);

    /* Optional, for sums. `load` is called once for each shard that this worker holds, and may set call->state. If it
     * has a result, such as a checksum of the file that it read, all copies of the shard must have the same one. */
    tutti_status (*load)(void *context, tutti_invocation *call, tutti_error *error);
    void (*release)(void *context, void *state);

    void *context;
} tutti_function;

/* Call it on every rank, before tutti_team_serve. Not collective. Names that start with "tutti." are reserved. */
tutti_status tutti_team_register(tutti_team *team, const char *name, const tutti_function *function,
                                 tutti_error *error);

/* These three return uninitialised memory for the result, which replaces any earlier one, or NULL if there is not
 * enough. This one is for a task, for `load`, and for the details of a failure. */
void *tutti_invocation_allocate(tutti_invocation *call, size_t bytes);

/* For a term of a sum: `real_count` doubles followed by `integer_count` int64_t. `layout` describes their meaning, and
 * may be NULL. The counts and the layout must be equal for all shards. */
void *tutti_invocation_allocate_term(tutti_invocation *call, size_t real_count, size_t integer_count,
                                     const char *layout);

/* For a block of an operator, in row-major order. */
void *tutti_invocation_allocate_block(tutti_invocation *call, tutti_element element, size_t row_count,
                                      size_t column_count);

/* If a function has just made a call on a sum or an operator fail: the details that it wrote. They are returned only
 * once, and are valid until the next call on the team. Otherwise no bytes. */
tutti_bytes tutti_team_take_failure(tutti_team *team);

/* ---- Independent tasks ---- */

typedef struct tutti_executor tutti_executor;

typedef struct {
    /* A task fails once this many workers are lost while they run it. The default is 3, or 2 below 4 workers. */
    int tries;
    bool disable_backups; /* a task runs again only if its worker is lost, not if it is late */
} tutti_executor_options;

typedef struct {
    long id;
    tutti_status status; /* the function's, or TUTTI_MPI if the task has used up its tries */
    const char *message; /* of a failure */
    tutti_bytes value;   /* the result, or the details of a failure */
    int rank;            /* on which the function returned, or -1 */
} tutti_task_result;

tutti_status tutti_executor_create(tutti_team *team, const tutti_executor_options *options, tutti_executor **created,
                                   tutti_error *error);

/* Queues a call of `function`. Does not block. `*id` counts this executor's tasks from 0, and `id` may be NULL. */
tutti_status tutti_executor_submit(tutti_executor *executor, const char *function, const tutti_input *argument,
                                   long *id, tutti_error *error);

/* Whether enough tasks are queued to keep the workers busy. Submitting more is allowed, but only takes memory. */
bool tutti_executor_is_saturated(const tutti_executor *executor);

/* Schedules tasks until a result is ready, no task is unfinished, or `timeout_seconds`, which may be INFINITY, have
 * passed. TUTTI_MPI: no worker is left. */
tutti_status tutti_executor_wait(tutti_executor *executor, double timeout_seconds, tutti_error *error);

/* Takes the next result, in order of completion, or returns false. It is valid until the next one is taken. */
bool tutti_executor_take_result(tutti_executor *executor, tutti_task_result *result);

/* Drops unfinished tasks. Call it before tutti_team_free. */
void tutti_executor_free(tutti_executor *executor);

/* ---- Sums over shards ---- */

typedef struct tutti_sum tutti_sum;

typedef struct {
    int copies; /* workers that hold each shard; default 2, or 1 with one worker */
    bool eager; /* workers evaluate their spare copies in every call, not only when another worker is late */
} tutti_sum_options;

/* Valid until the next call on the sum. */
typedef struct {
    const double *reals;
    size_t real_count;
    const int64_t *integers;
    size_t integer_count;
    const char *layout;
} tutti_sum_result;

/* Distributes the shards, and waits until they are loaded. The root keeps a copy, to replace those of lost workers. */
tutti_status tutti_sum_create(tutti_team *team, const char *function, const tutti_input *shards, size_t shard_count,
                              const tutti_sum_options *options, tutti_sum **created, tutti_error *error);

/* Adds up the function's results for all shards. Each shard counts once, and the order of the additions does not
 * depend on which workers answer. TUTTI_LIMIT: an integer overflows. TUTTI_MPI: too many workers are lost. */
tutti_status tutti_sum_evaluate(tutti_sum *sum, const tutti_input *parameters, tutti_sum_result *result,
                                tutti_error *error);

/* Call it before tutti_team_free. */
void tutti_sum_free(tutti_sum *sum);

/* ---- Operators ---- */

/* As tutti_operator_create_from_files, for `block_count` blocks of rows that `function` loads. Any worker may load any
 * block, several times, and must get the same entries each time. `argument` may be NULL. */
tutti_status tutti_operator_create_from_function(tutti_team *team, const char *function, const tutti_input *argument,
                                                 size_t block_count, const tutti_operator_options *options,
                                                 tutti_operator **created, tutti_error *error);

#ifdef __cplusplus
}
#endif

#endif
