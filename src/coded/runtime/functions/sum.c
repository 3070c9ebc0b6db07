/* Sums over replicated shards: gradient coding with hedged requests.
 *
 * Each worker adds up the shards that it owns, in order, and sends one subtotal. If it is late, the holders of the
 * spare copies send those shards' terms one by one, and the root adds them in the same order. The subtotals are added
 * in the order of their owners. So the result has the same bits whoever answers. */
#include "coded/runtime/functions/shards.h"
#include "util/assertion.h"

constexpr int DEFAULT_COPIES = 2;
constexpr double HEDGE_FACTOR = 2.5;      /* an owner is late after this multiple of what the first half took, */
constexpr double MIN_WAIT_SECONDS = 2e-3; /* plus this */
constexpr int MAX_REPLACEMENTS = 2;       /* of one shard in one evaluation, in case the shard itself kills workers */
constexpr double CHECK_INTERVAL_SECONDS = 1e-3;

/* A worker's part in the current evaluation. */
typedef struct {
    tutti_response *subtotal; /* of the first `added_count` shards that it owns */
    size_t added_count;
    int pending_count; /* responses that are outstanding */
    bool has_parameters;
    bool is_late;
} worker_state;

struct tutti_sum {
    tutti_client client;
    tutti_sum_options options;
    tutti_shard_table table;
    double last_seconds; /* that the last evaluation took */

    /* The current evaluation. */
    long id;
    tutti_queued_message *parameters; /* nullptr between evaluations */
    worker_state *workers;
    tutti_response **terms; /* by shard: from a spare copy, and not yet in its subtotal */
    tutti_response *total;  /* of the subtotals of the workers before `next_worker` */
    int next_worker;
    int owner_count, complete_count;
    double start, halfway_seconds;
    tutti_status status; /* of the first failure */
    tutti_error error;
};

static bool is_complete(const tutti_sum *sum, int worker)
{
    return sum->workers[worker].added_count == sum->table.holders[worker].owned_count;
}

static void accumulate_term(tutti_sum *sum, tutti_response **total, tutti_response **term)
{
    if (sum->status) return;
    sum->status = tutti_term_accumulate(total, *term, &sum->error);
    *term = nullptr;
}

static void complete_subtotal(tutti_sum *sum)
{
    sum->complete_count++;
    if (sum->complete_count == howmany(sum->owner_count, 2)) sum->halfway_seconds = tutti_now() - sum->start;

    for (; sum->next_worker < sum->client.worker_count && is_complete(sum, sum->next_worker); sum->next_worker++) {
        tutti_response **subtotal = &sum->workers[sum->next_worker].subtotal;
        if (*subtotal) accumulate_term(sum, &sum->total, subtotal);
    }
}

/* Takes ownership of `term`: the owner's subtotal, or the term of one shard from another worker. */
static void add_term(tutti_sum *sum, int worker, tutti_response *term)
{
    size_t index = term->reply.block;
    int owner = sum->table.shards[index].message->command.owner;
    const tutti_shard_holder *holder = &sum->table.holders[owner];
    worker_state *state = &sum->workers[owner];
    if (is_complete(sum, owner)) {
        free(term);
        return;
    }

    if (worker == owner) {
        TUTTI_ASSERT(term->shard_count == holder->owned_count);
        free(state->subtotal);
        state->subtotal = term;
        state->added_count = holder->owned_count;
    } else {
        free(sum->terms[index]);
        sum->terms[index] = term;
    }

    tutti_response **owned_terms = sum->terms + holder->first_owned;
    for (; !is_complete(sum, owner) && owned_terms[state->added_count]; state->added_count++)
        accumulate_term(sum, &state->subtotal, &owned_terms[state->added_count]);
    if (!is_complete(sum, owner)) return;

    state->is_late = worker != owner;
    complete_subtotal(sum);
}

static tutti_status report_failure(const tutti_sum *sum, const tutti_response *failure, tutti_error *error)
{
    tutti_team_publish_failure(sum->client.team, (tutti_bytes){tutti_response_get_data(failure), failure->data_bytes});
    return tutti_fail(error, failure->status, "shard %ld: %s", failure->reply.block, tutti_response_get_text(failure));
}

static void receive_response(void *context, int worker, tutti_response *response)
{
    tutti_sum *sum = context;
    if (response->kind == TUTTI_RESPONSE_LOADED) {
        tutti_shard_table_confirm(&sum->table, worker, response);
        return;
    }

    bool is_current = sum->parameters && response->id == sum->id && !sum->status && !sum->table.failure;
    if (is_current && !response->status) {
        sum->workers[worker].pending_count--;
        add_term(sum, worker, response);
        return;
    }

    if (is_current) sum->status = report_failure(sum, response, &sum->error);
    free(response);
}

/* On receiving the parameters, a worker evaluates the shards that it owns. */
static void send_parameters(tutti_sum *sum, int worker)
{
    worker_state *state = &sum->workers[worker];
    if (state->has_parameters) return;

    state->has_parameters = true;
    state->pending_count += sum->table.holders[worker].owned_count > 0;
    tutti_client_post(&sum->client, worker, sum->parameters);
}

static void request_copy(tutti_sum *sum, size_t index, tutti_shard_copy *copy)
{
    send_parameters(sum, copy->worker);
    copy->requested_in = sum->id;
    sum->workers[copy->worker].pending_count++;
    tutti_client_post_command(
        &sum->client, copy->worker,
        (tutti_worker_command){.kind = TUTTI_COMMAND_EVALUATE_SHARD, .product = sum->id, .block = (long)index});
}

/* Asks the live holders of a shard's spare copies: all of them, or enough that one is responsive. */
static void hedge_shard(tutti_sum *sum, size_t index, bool requests_all, double max_heartbeat_age)
{
    const tutti_shard *shard = &sum->table.shards[index];
    int lost_count = 0;
    for (tutti_shard_copy *copy = shard->copies + 1; copy < shard->copies + shard->copy_count; copy++) {
        bool is_requested = copy->requested_in == sum->id;
        if (tutti_client_is_lost(&sum->client, copy->worker)) {
            lost_count += is_requested && copy->is_loaded; /* otherwise it was lost before it got the shard */
            continue;
        }

        if (!is_requested && lost_count >= sum->table.copy_count - 1 + MAX_REPLACEMENTS) {
            sum->status = tutti_fail(&sum->error, TUTTI_MPI,
                                     "shard %zu: its owner and %d other workers were lost while they evaluated it",
                                     index, lost_count);
            return;
        }

        if (!is_requested) request_copy(sum, index, copy);
        if (!requests_all && tutti_client_get_heartbeat_age(&sum->client, copy->worker) <= max_heartbeat_age) return;
    }
}

static void hedge_owner(tutti_sum *sum, int owner, bool requests_all, double max_heartbeat_age)
{
    const tutti_shard_holder *holder = &sum->table.holders[owner];
    size_t end = holder->first_owned + holder->owned_count;
    for (size_t index = holder->first_owned + sum->workers[owner].added_count; index < end && !sum->status; index++)
        if (!sum->terms[index]) hedge_shard(sum, index, requests_all, max_heartbeat_age);
}

/* A worker that has not received the commands of the previous evaluation is late from the start. */
static void begin_evaluation(tutti_sum *sum)
{
    double max_heartbeat_age = fmax(MIN_WAIT_SECONDS, sum->last_seconds / 2);
    for (int worker = 0; worker < sum->client.worker_count; worker++) {
        if (!sum->table.holders[worker].owned_count) continue;
        sum->workers[worker].is_late = tutti_client_get_heartbeat_age(&sum->client, worker) > max_heartbeat_age;
        sum->owner_count++;
        send_parameters(sum, worker);
    }

    for (int worker = 0; worker < sum->client.worker_count; worker++)
        if (sum->options.eager || sum->workers[worker].is_late)
            hedge_owner(sum, worker, sum->options.eager, max_heartbeat_age);
}

static void check_owners(tutti_sum *sum)
{
    tutti_shard_table_repair(&sum->table);

    bool is_overdue = tutti_now() - sum->start > HEDGE_FACTOR * sum->halfway_seconds + MIN_WAIT_SECONDS;
    for (int worker = sum->next_worker; worker < sum->client.worker_count; worker++)
        if (is_overdue || tutti_client_is_lost(&sum->client, worker)) hedge_owner(sum, worker, is_overdue, INFINITY);
}

static tutti_status collect_terms(tutti_sum *sum, tutti_error *error)
{
    double next_check_time = 0;
    for (;;) {
        tutti_client_poll(&sum->client);
        if (sum->status) return tutti_fail(error, sum->status, "%s", sum->error.message);
        if (sum->table.failure) return report_failure(sum, sum->table.failure, error);
        if (sum->complete_count == sum->owner_count) return TUTTI_OK;

        sum->client.team->progress.received = sum->complete_count;
        tutti_status status = tutti_team_report_progress(sum->client.team, error);
        if (status) return status;

        if (tutti_now() >= next_check_time) {
            check_owners(sum);
            next_check_time = tutti_now() + CHECK_INTERVAL_SECONDS;
        }
        tutti_client_back_off(&sum->client);
    }
}

static void begin_progress(const tutti_sum *sum)
{
    tutti_team_begin_progress(sum->client.team, (tutti_progress){.code = "replicate",
                                                                 .storage = sum->table.copy_count,
                                                                 .survives = sum->table.copy_count - 1,
                                                                 .handed_out = 1,
                                                                 .needed = sum->owner_count});
}

static void end_evaluation(tutti_sum *sum)
{
    tutti_team *team = sum->client.team;
    tutti_service_stop_evaluation(team->service);
    tutti_mailbox_drop_stale(team->mailbox);
    for (int worker = 0; worker < team->worker_count; worker++) {
        team->is_late[worker + 1] = sum->workers[worker].is_late;
        if (sum->workers[worker].pending_count)
            tutti_mailbox_post_command(team->mailbox, worker, (tutti_worker_command){.kind = TUTTI_COMMAND_STOP});
    }

    for (int worker = 0; worker < sum->client.worker_count; worker++) {
        free(sum->workers[worker].subtotal);
        sum->workers[worker] = (worker_state){};
    }
    for (size_t index = 0; index < sum->table.count; index++) {
        free(sum->terms[index]);
        sum->terms[index] = nullptr;
    }
    tutti_queued_message_release(sum->parameters);
    sum->parameters = nullptr;

    sum->last_seconds = tutti_now() - sum->start;
    if (sum->total) team->max_call_seconds = fmax(team->max_call_seconds, sum->total->seconds);
    team->progress.needed = sum->owner_count;
    team->progress.received = sum->complete_count;
    team->progress.survives = MAX(1, tutti_shard_table_count_copies(&sum->table)) - 1;
    tutti_team_update_progress(team);
}

static void reset_evaluation(tutti_sum *sum)
{
    free(sum->total);
    sum->total = nullptr;
    sum->id++;
    sum->next_worker = 0;
    sum->owner_count = 0;
    sum->complete_count = 0;
    sum->start = tutti_now();
    sum->halfway_seconds = INFINITY;
    sum->status = TUTTI_OK;
}

tutti_status tutti_sum_evaluate(tutti_sum *sum, const tutti_input *parameters, tutti_sum_result *result,
                                tutti_error *error)
{
    begin_progress(sum);
    tutti_client_poll(&sum->client);
    if (sum->table.failure) return report_failure(sum, sum->table.failure, error);

    /* `parameters` may point into the previous result, so they are copied before that is freed. */
    tutti_worker_command command = {.kind = TUTTI_COMMAND_EVALUATE, .product = sum->id + 1};
    tutti_status status = tutti_client_create_message(&sum->client, command, parameters, &sum->parameters, error);
    if (status) return status;

    reset_evaluation(sum);
    begin_evaluation(sum);
    tutti_shard_table_repair(&sum->table);
    status = collect_terms(sum, error);
    end_evaluation(sum);
    if (status) return status;

    const tutti_response *total = sum->total;
    TUTTI_ASSERT(total->shard_count == sum->table.count);
    const double *reals = tutti_response_get_data(total);
    *result = (tutti_sum_result){reals, total->real_count, (const int64_t *)(reals + total->real_count),
                                 total->integer_count, tutti_response_get_text(total)};
    return TUTTI_OK;
}

static tutti_status initialize_sum(tutti_sum *sum, const char *function, const tutti_input *shards, size_t shard_count,
                                   tutti_error *error)
{
    int worker_count = sum->client.worker_count;
    int copy_count = sum->options.copies ? sum->options.copies : MIN(DEFAULT_COPIES, worker_count);
    if (!shard_count || !shards) return tutti_fail(error, TUTTI_INVALID, "a sum needs at least one shard");
    if (copy_count < 1 || copy_count > worker_count)
        return tutti_fail(error, TUTTI_INVALID, "copies must be from 1 to %d, the number of workers, not %d",
                          worker_count, copy_count);

    sum->table = (tutti_shard_table){.client = &sum->client, .count = shard_count, .copy_count = copy_count};
    sum->workers = tutti_allocate(worker_count, sizeof *sum->workers);
    sum->terms = tutti_allocate(shard_count, sizeof *sum->terms);
    if (!sum->workers || !sum->terms) return tutti_fail_memory(error);

    begin_progress(sum);
    tutti_status status = tutti_shard_table_distribute(&sum->table, function, shards, error);
    tutti_team_update_progress(sum->client.team);
    if (!status && sum->table.failure) return report_failure(sum, sum->table.failure, error);
    return status;
}

tutti_status tutti_sum_create(tutti_team *team, const char *function, const tutti_input *shards, size_t shard_count,
                              const tutti_sum_options *options, tutti_sum **created, tutti_error *error)
{
    *created = nullptr;
    tutti_status status = tutti_client_check_team(team, error);
    if (status) return status;

    tutti_sum *sum = tutti_allocate(1, sizeof *sum);
    if (!sum) return tutti_fail_memory(error);

    if (options) sum->options = *options;
    tutti_client_open(&sum->client, team, receive_response, sum);
    status = initialize_sum(sum, function, shards, shard_count, error);
    if (status)
        tutti_sum_free(sum);
    else
        *created = sum;
    return status;
}

void tutti_sum_free(tutti_sum *sum)
{
    if (!sum) return;

    tutti_client_close(&sum->client);
    tutti_shard_table_free(&sum->table);
    free(sum->total);
    free(sum->workers);
    free(sum->terms);
    free(sum);
}
