/* Scheduling independent tasks. An attempt is one assignment of a task to a worker, and lasts until that worker
 * responds, so a worker that comes back from a freeze needs no special case. The first result of a task counts. */
#include "coded/runtime/functions/executor.h"
#include "util/assertion.h"

#include <sys/queue.h>

constexpr int DEFAULT_TRIES = 3;
constexpr int MAX_DEPTH = 16;             /* attempts that one worker has at a time */
constexpr double PREFETCH_SECONDS = 5e-3; /* of work that is queued on a worker, to hide the root's latency */
constexpr double LONG_TASK_SECONDS = 1;   /* longer tasks are not queued on workers */
constexpr size_t MAX_PREFETCH_BYTES = 1 << 20;
constexpr size_t MAX_WAITING_BYTES = 8 << 20;
constexpr double LATE_FACTOR = 3;         /* an attempt is late after this many mean durations, */
constexpr double LATE_SECONDS = 0.05;     /* plus this */
constexpr double TIMEOUTS_UNTIL_DEAD = 4; /* a brief freeze does not make a task fail */
constexpr double CHECK_INTERVAL_SECONDS = 5e-3;
constexpr int MEAN_WINDOW = 32;

typedef enum { TASK_WAITING, TASK_ASSIGNED, TASK_FINISHED } task_state;

/* A task's attempts, by the state of their workers. */
typedef struct {
    int live_count;
    int lost_count, dead_count; /* those that had started; the dead are among the lost */
    bool is_on_time;            /* some live attempt is not late */
    bool is_blocked;            /* a live worker does not start it, being busy with a call from elsewhere */
} attempt_counts;

typedef struct task {
    TAILQ_ENTRY(task) link; /* in `waiting` or `finished` */
    long id;
    task_state state;
    int attempt_count;
    attempt_counts counts; /* as of the last check */
    tutti_queued_message *message;
    tutti_response *response;
    int rank;
} task;

typedef struct {
    long id;
    task *task; /* nullptr once it is finished */
    bool has_started;
    double since; /* when it was assigned, or started */
} attempt;

typedef struct {
    attempt attempts[MAX_DEPTH];
    int count;
} worker_queue;

struct tutti_executor {
    tutti_client client;
    tutti_executor_options options;
    worker_queue *queues;
    TAILQ_HEAD(, task) waiting, finished;
    size_t waiting_count, waiting_bytes, unfinished_count;
    task *taken;
    long next_id;
    /* Of the tasks that have finished since the executor was last idle. Earlier ones may be of another kind. */
    size_t finished_count;
    double mean_seconds;
    double next_check_time;
};

static size_t get_task_bytes(const task *entry)
{
    return entry->message->command.piece_bytes;
}

static void free_task(task *entry)
{
    if (!entry) return;
    tutti_queued_message_release(entry->message);
    free(entry->response);
    free(entry);
}

/* A task that is retried goes first, since results are usually consumed in order. */
static void enqueue_task(tutti_executor *executor, task *entry)
{
    if (entry->attempt_count)
        TAILQ_INSERT_HEAD(&executor->waiting, entry, link);
    else
        TAILQ_INSERT_TAIL(&executor->waiting, entry, link);

    entry->state = TASK_WAITING;
    executor->waiting_count++;
    executor->waiting_bytes += get_task_bytes(entry);
}

static void dequeue_task(tutti_executor *executor, task *entry)
{
    TUTTI_ASSERT(entry->state == TASK_WAITING);
    TAILQ_REMOVE(&executor->waiting, entry, link);
    entry->state = TASK_ASSIGNED;
    executor->waiting_count--;
    executor->waiting_bytes -= get_task_bytes(entry);
}

static void cancel_attempts(tutti_executor *executor, task *entry)
{
    for (int worker = 0; entry->attempt_count && worker < executor->client.worker_count; worker++) {
        worker_queue *queue = &executor->queues[worker];
        for (attempt *other = queue->attempts; other < queue->attempts + queue->count; other++) {
            if (other->task != entry) continue;
            other->task = nullptr;
            entry->attempt_count--;
            if (!other->has_started)
                tutti_client_post_command(&executor->client, worker,
                                          (tutti_worker_command){.kind = TUTTI_COMMAND_CANCEL, .product = entry->id});
        }
    }
}

static void finish_task(tutti_executor *executor, task *entry, tutti_response *response, int rank)
{
    if (entry->state == TASK_WAITING) dequeue_task(executor, entry);
    cancel_attempts(executor, entry);
    tutti_queued_message_release(entry->message);

    entry->message = nullptr;
    entry->response = response;
    entry->rank = rank;
    entry->state = TASK_FINISHED;
    TAILQ_INSERT_TAIL(&executor->finished, entry, link);

    executor->unfinished_count--;
    if (!executor->unfinished_count) executor->finished_count = 0;
}

static void record_duration(tutti_executor *executor, double seconds)
{
    tutti_team *team = executor->client.team;
    team->max_call_seconds = fmax(team->max_call_seconds, seconds);

    executor->finished_count++;
    executor->mean_seconds += (seconds - executor->mean_seconds) / (double)MIN(executor->finished_count, MEAN_WINDOW);
}

static void receive_response(void *context, int worker, tutti_response *response)
{
    tutti_executor *executor = context;
    worker_queue *queue = &executor->queues[worker];
    int index = 0;
    while (index < queue->count && queue->attempts[index].id != response->id) index++;

    if (index == queue->count || response->kind == TUTTI_RESPONSE_STARTED) {
        if (index < queue->count) {
            queue->attempts[index].has_started = true;
            queue->attempts[index].since = tutti_now();
        }
        free(response);
        return;
    }

    task *entry = queue->attempts[index].task;
    queue->count--;
    for (; index < queue->count; index++) queue->attempts[index] = queue->attempts[index + 1];
    if (!entry) {
        free(response);
        return;
    }

    entry->attempt_count--;
    record_duration(executor, response->seconds);
    finish_task(executor, entry, response, executor->client.team->worker_count ? worker + 1 : 0);
}

/* How many attempts a worker should have. */
static int get_depth(const tutti_executor *executor)
{
    if (!executor->finished_count || executor->mean_seconds > LONG_TASK_SECONDS) return 1;
    return (int)fmin(MAX_DEPTH, 2 + PREFETCH_SECONDS / executor->mean_seconds);
}

/* The live worker with the fewest attempts, if those are fewer than `depth`. Otherwise -1. */
static int choose_worker(const tutti_executor *executor, int depth)
{
    int best = -1;
    for (int worker = 0; depth > 0 && worker < executor->client.worker_count; worker++) {
        if (executor->queues[worker].count >= depth || tutti_client_is_lost(&executor->client, worker)) continue;
        best = worker;
        depth = executor->queues[worker].count;
    }
    return best;
}

static void assign_task(tutti_executor *executor, task *entry, int worker)
{
    worker_queue *queue = &executor->queues[worker];
    TUTTI_ASSERT(queue->count < MAX_DEPTH);
    queue->attempts[queue->count] = (attempt){.id = entry->id, .task = entry, .since = tutti_now()};
    queue->count++;

    entry->attempt_count++;
    tutti_client_post(&executor->client, worker, entry->message);
}

/* The last tasks go only to idle workers, so that none of them waits behind a long one. */
static void dispatch_tasks(tutti_executor *executor)
{
    while (executor->waiting_count) {
        task *entry = TAILQ_FIRST(&executor->waiting);
        bool may_prefetch = executor->waiting_count > (size_t)executor->client.worker_count &&
                            get_task_bytes(entry) <= MAX_PREFETCH_BYTES;
        int worker = choose_worker(executor, may_prefetch ? get_depth(executor) : 1);
        if (worker < 0) return;

        dequeue_task(executor, entry);
        assign_task(executor, entry, worker);
    }
}

typedef void attempt_visitor(tutti_executor *executor, int worker, int index, task *entry);

static void visit_attempts(tutti_executor *executor, attempt_visitor *visit)
{
    for (int worker = 0; worker < executor->client.worker_count; worker++) {
        const worker_queue *queue = &executor->queues[worker];
        for (int index = 0; index < queue->count; index++)
            if (queue->attempts[index].task) visit(executor, worker, index, queue->attempts[index].task);
    }
}

static void reset_counts(tutti_executor *, int, int, task *entry)
{
    entry->counts = (attempt_counts){};
}

static void count_attempt(tutti_executor *executor, int worker, int index, task *entry)
{
    const attempt *current = &executor->queues[worker].attempts[index];
    double timeout = tutti_mailbox_get_timeout(executor->client.team->mailbox);
    double heartbeat_age = tutti_client_get_heartbeat_age(&executor->client, worker);
    if (heartbeat_age > timeout) {
        entry->counts.lost_count += current->has_started;
        entry->counts.dead_count += current->has_started && heartbeat_age > TIMEOUTS_UNTIL_DEAD * timeout;
        return;
    }

    double expected_seconds = LATE_FACTOR * executor->mean_seconds * (index + 1) + LATE_SECONDS;
    double seconds = tutti_now() - current->since;
    entry->counts.live_count++;
    entry->counts.is_on_time |= seconds < expected_seconds;
    entry->counts.is_blocked |= index == 0 && !current->has_started && seconds > timeout;
}

static void fail_task(tutti_executor *executor, task *entry)
{
    tutti_error error;
    tutti_error_set(&error, "%d %s lost while running this task, which is the limit of its tries",
                    entry->counts.dead_count, entry->counts.dead_count == 1 ? "worker was" : "workers were");

    tutti_response *failure = tutti_response_fail(nullptr, TUTTI_MPI, error.message);
    if (failure) finish_task(executor, entry, failure, -1);
}

/* Lateness means something only once half of the tasks have finished. */
static bool should_back_up(const tutti_executor *executor, attempt_counts counts)
{
    if (executor->options.disable_backups || executor->waiting_count) return false;
    if (counts.live_count != 1 || counts.lost_count + 1 >= executor->options.tries) return false;
    return counts.is_blocked || (!counts.is_on_time && executor->finished_count >= executor->unfinished_count);
}

static void retry_task(tutti_executor *executor, int, int, task *entry)
{
    if (entry->state != TASK_ASSIGNED) return;

    attempt_counts counts = entry->counts;
    if (counts.dead_count >= executor->options.tries) {
        fail_task(executor, entry);
    } else if (!counts.live_count && counts.lost_count < executor->options.tries) {
        enqueue_task(executor, entry);
    } else if (should_back_up(executor, counts)) {
        int idle_worker = choose_worker(executor, 1);
        if (idle_worker < 0) return;
        assign_task(executor, entry, idle_worker);
        entry->counts.live_count++;
    }
}

/* Reruns the tasks of lost workers, and backs up late ones. */
static void check_attempts(tutti_executor *executor)
{
    tutti_team *team = executor->client.team;
    team->progress.lost = team->worker_count - tutti_team_count_live_workers(team);

    visit_attempts(executor, reset_counts);
    visit_attempts(executor, count_attempt);
    visit_attempts(executor, retry_task);
    executor->next_check_time = tutti_now() + CHECK_INTERVAL_SECONDS;
}

tutti_status tutti_executor_open(tutti_team *team, tutti_executor_options options, tutti_executor **created,
                                 tutti_error *error)
{
    tutti_executor *executor = tutti_allocate(1, sizeof *executor);
    worker_queue *queues = tutti_allocate(MAX(1, team->worker_count), sizeof *queues);
    if (!executor || !queues) {
        free(executor);
        free(queues);
        return tutti_fail_memory(error);
    }

    /* A task that kills its workers leaves one for the other tasks, unless that would rule out any rerun. */
    if (!options.tries) options.tries = team->worker_count > DEFAULT_TRIES ? DEFAULT_TRIES : DEFAULT_TRIES - 1;
    executor->options = options;
    executor->queues = queues;
    TAILQ_INIT(&executor->waiting);
    TAILQ_INIT(&executor->finished);
    tutti_client_open(&executor->client, team, receive_response, executor);
    *created = executor;
    return TUTTI_OK;
}

tutti_status tutti_executor_create(tutti_team *team, const tutti_executor_options *options, tutti_executor **created,
                                   tutti_error *error)
{
    *created = nullptr;
    tutti_executor_options resolved_options = options ? *options : (tutti_executor_options){};
    if (resolved_options.tries < 0)
        return tutti_fail(error, TUTTI_INVALID, "tries must be at least 1, not %d", resolved_options.tries);

    tutti_status status = tutti_client_check_team(team, error);
    return status ? status : tutti_executor_open(team, resolved_options, created, error);
}

tutti_status tutti_executor_submit(tutti_executor *executor, const char *function, const tutti_input *argument,
                                   long *id, tutti_error *error)
{
    task *entry = tutti_allocate(1, sizeof *entry);
    if (!entry) return tutti_fail_memory(error);

    tutti_worker_command command = {.kind = TUTTI_COMMAND_TASK, .product = executor->next_id};
    tutti_status status = tutti_function_copy_name(command.function, function, error);
    if (!status) status = tutti_client_create_message(&executor->client, command, argument, &entry->message, error);
    if (status) {
        free(entry);
        return status;
    }

    entry->id = executor->next_id;
    if (id) *id = entry->id;
    executor->next_id++;
    executor->unfinished_count++;
    enqueue_task(executor, entry);
    dispatch_tasks(executor);
    return TUTTI_OK;
}

bool tutti_executor_is_saturated(const tutti_executor *executor)
{
    int depth = get_depth(executor);
    size_t target_count = depth == 1 ? 1 : (size_t)depth * executor->client.worker_count;
    return executor->waiting_count >= target_count || executor->waiting_bytes >= MAX_WAITING_BYTES;
}

tutti_status tutti_executor_wait(tutti_executor *executor, double timeout_seconds, tutti_error *error)
{
    double deadline = tutti_now() + timeout_seconds;
    for (;;) {
        tutti_client_poll(&executor->client);
        if (tutti_now() >= executor->next_check_time) check_attempts(executor);
        dispatch_tasks(executor);
        if (!TAILQ_EMPTY(&executor->finished) || !executor->unfinished_count) return TUTTI_OK;

        tutti_status status = tutti_team_check_health(executor->client.team, error);
        if (status || !(tutti_now() < deadline)) return status;
        tutti_client_back_off(&executor->client);
    }
}

bool tutti_executor_take_result(tutti_executor *executor, tutti_task_result *result)
{
    task *entry = TAILQ_FIRST(&executor->finished);
    if (!entry) return false;

    TAILQ_REMOVE(&executor->finished, entry, link);
    free_task(executor->taken);
    executor->taken = entry;

    const tutti_response *response = entry->response;
    *result = (tutti_task_result){.id = entry->id,
                                  .status = response->status,
                                  .message = tutti_response_get_text(response),
                                  .value = {tutti_response_get_data(response), response->data_bytes},
                                  .rank = entry->rank};
    return true;
}

static void abandon_task(tutti_executor *executor, int, int, task *entry)
{
    finish_task(executor, entry, nullptr, -1);
}

void tutti_executor_free(tutti_executor *executor)
{
    if (!executor) return;

    visit_attempts(executor, abandon_task);
    TAILQ_CONCAT(&executor->finished, &executor->waiting, link);
    for (task *entry = TAILQ_FIRST(&executor->finished), *next; entry; entry = next) {
        next = TAILQ_NEXT(entry, link);
        free_task(entry);
    }

    tutti_client_close(&executor->client);
    free_task(executor->taken);
    free(executor->queues);
    free(executor);
}
