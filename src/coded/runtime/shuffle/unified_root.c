/* The root's side of a unified product: the first workers that finish reduce, and the root checks their result. */
#include "coded/runtime/shuffle/unified.h"

#include <stdlib.h>
#include <string.h>

typedef struct {
    tutti_team *team;
    const tutti_distribution *distribution;
    tutti_assembly *assembly;
    tutti_reduce_request request;
    int finished_workers[TUTTI_MAX_WORKERS]; /* in order of completion */
    int finished_count;
    int reduced_count;
    tutti_status reduce_status; /* of the current reduction */
    double gain;                /* the largest of its decoders */
    char *sources;              /* the decoded blocks */
    bool is_reducing;
    bool has_lost_required_worker;
} collection_state;

static void handle_reducer_reply(collection_state *self, int worker, const tutti_reducer_reply *reply)
{
    const tutti_grid *result = &self->assembly->result;
    self->reduced_count++;
    self->gain = fmax(self->gain, reply->gain);
    self->team->progress.shuffle = reply->report;
    if (reply->status) {
        if (!self->reduce_status || self->reduce_status == TUTTI_INACCURATE) self->reduce_status = reply->status;
        return;
    }

    size_t reducer = 0;
    size_t element_bytes = tutti_element_get_bytes(result->matrix.element);
    while (self->request.reducers[reducer] != worker) reducer++;
    size_t first_column = tutti_partition_get_offset(result->block_width, self->request.reducer_count, reducer);
    size_t width =
        tutti_partition_get_offset(result->block_width, self->request.reducer_count, reducer + 1) - first_column;
    for (size_t row = 0; row < result->row_block_count * result->block_height; row++)
        memcpy(self->sources + (row * result->block_width + first_column) * element_bytes,
               (const char *)(reply + 1) + row * width * element_bytes, width * element_bytes);
}

static void handle_reply(collection_state *self, tutti_received_reply received)
{
    tutti_team *team = self->team;
    if (received.reply->block == TUTTI_CHUNK_REDUCED) {
        handle_reducer_reply(self, received.worker, (const tutti_reducer_reply *)received.reply);
        return;
    }

    team->progress.received = MIN(team->progress.received + 1, team->progress.needed);
    bool is_last_block = self->distribution->next_block[received.reply->block] < 0;
    if (!is_last_block) return;

    self->finished_workers[self->finished_count] = received.worker;
    self->finished_count++;
    team->is_late[received.worker + 1] = false;
}

/* Reducers cannot acknowledge heartbeats while they exchange blocks, so only abandoned workers count as lost. */
static bool is_required_worker_lost(const collection_state *self, int reducer_count)
{
    for (int i = 0; self->is_reducing && i < reducer_count; i++)
        if (tutti_team_is_worker_abandoned(self->team, self->request.reducers[i])) return true;

    int usable_count = 0;
    for (int worker = 0; worker < self->team->worker_count; worker++)
        usable_count +=
            self->distribution->first_block[worker] >= 0 && !tutti_team_is_worker_abandoned(self->team, worker);
    return usable_count < reducer_count;
}

/* Handles replies until `*counter` has reached `reducer_count` and none is waiting. Returns TUTTI_INACCURATE if a
 * required worker is lost. */
static tutti_status wait_for_replies(collection_state *self, const int *counter, int reducer_count, tutti_error *error)
{
    tutti_team *team = self->team;
    while (true) {
        tutti_received_reply received;
        while (tutti_mailbox_poll(team->mailbox, &received))
            if (received.reply->product == team->product_count) handle_reply(self, received);

        tutti_status status = tutti_team_report_progress(team, error);
        if (status || *counter >= reducer_count) return status;

        self->has_lost_required_worker = is_required_worker_lost(self, reducer_count);
        if (self->has_lost_required_worker) return TUTTI_INACCURATE;
        tutti_mailbox_back_off(team->mailbox);
    }
}

static int compare_ascending(const void *a, const void *b)
{
    return *(const int *)a - *(const int *)b;
}

static void post_reduce_commands(collection_state *self, int reducer_count)
{
    tutti_team *team = self->team;
    const tutti_grid *result = &self->assembly->result;
    int *reducers = self->request.reducers;
    memcpy(reducers, self->finished_workers, reducer_count * sizeof(int));
    self->request.reducer_count = reducer_count;
    qsort(reducers, reducer_count, sizeof(int), compare_ascending);

    tutti_worker_command command = {.kind = TUTTI_COMMAND_REDUCE,
                                    .product = team->product_count,
                                    .element = result->matrix.element,
                                    .row_count = result->block_height,
                                    .width = result->block_width};
    tutti_queued_message *message = tutti_queued_message_create(team->mailbox, command, sizeof self->request);
    if (message) {
        message->is_persistent = true; /* a reducer that receives it waits for all others */
        memcpy(tutti_queued_message_get_data(message), &self->request, sizeof self->request);
    }

    for (int i = 0; i < reducer_count; i++) tutti_mailbox_post(team->mailbox, reducers[i], message);
    tutti_queued_message_release(message);
}

static tutti_status fail_too_large(tutti_error *error)
{
    return tutti_fail(error, TUTTI_LIMIT, "a reducer's share is too large; multiply fewer vectors at a time");
}

/* Reduces on the first `reducer_count` workers that finish. Returns TUTTI_INACCURATE if more are needed. */
static tutti_status run_reduction(collection_state *self, int reducer_count, tutti_error *error)
{
    self->is_reducing = false;
    tutti_status status = wait_for_replies(self, &self->finished_count, reducer_count, error);
    if (status) return status;

    post_reduce_commands(self, reducer_count);
    self->is_reducing = true;
    self->reduced_count = 0;
    self->reduce_status = TUTTI_OK;
    self->gain = 1;

    status = wait_for_replies(self, &self->reduced_count, reducer_count, error);
    if (status) return status;
    if (self->reduce_status == TUTTI_LIMIT) return fail_too_large(error);
    return tutti_collection_describe_status(self->assembly, self->reduce_status, error);
}

static tutti_status collect_result(collection_state *self, const tutti_unified *scheme, tutti_error *error)
{
    tutti_status status = TUTTI_INACCURATE;
    for (int reducer_count = scheme->reducer_count; reducer_count <= scheme->worker_count; reducer_count++) {
        status = run_reduction(self, reducer_count, error);
        if (status != TUTTI_INACCURATE || self->has_lost_required_worker) break;
    }

    if (status == TUTTI_OK)
        status = tutti_assembly_adopt(self->assembly, self->sources, self->gain);
    else if (status == TUTTI_INACCURATE)
        status = tutti_assembly_finish(self->assembly);
    else
        return status;
    return tutti_collection_describe_status(self->assembly, status, error);
}

tutti_status tutti_unified_collect(const tutti_distribution *distribution, tutti_assembly *assembly,
                                   const tutti_unified *scheme, tutti_route route, tutti_error *error)
{
    tutti_team *team = distribution->team;
    const tutti_grid *result = &assembly->result;
    collection_state self = {
        .team = team,
        .distribution = distribution,
        .assembly = assembly,
        .request = {*scheme, route, assembly->product.tolerance, .reducer_count = scheme->reducer_count}};
    size_t row_count = result->row_block_count * result->block_height;
    self.sources = tutti_matrix_allocate(result->matrix.element, row_count, result->block_width);
    team->progress.handed_out = 1;
    for (int worker = 0; worker < scheme->worker_count; worker++) team->is_late[worker + 1] = true;

    tutti_status status = tutti_assembly_begin(assembly) || !self.sources ? tutti_fail_memory(error) : TUTTI_OK;
    size_t max_reply_elements = row_count * howmany(result->block_width, scheme->reducer_count);
    if (max_reply_elements > TUTTI_MAX_MESSAGE_WORDS) status = fail_too_large(error);
    if (!status) status = collect_result(&self, scheme, error);
    free(self.sources);

    tutti_mailbox_drop_stale(team->mailbox);
    for (int worker = 0; worker < scheme->worker_count; worker++)
        if (team->is_late[worker + 1])
            tutti_mailbox_post_command(team->mailbox, worker, (tutti_worker_command){.kind = TUTTI_COMMAND_STOP});
    tutti_collection_finish(team, assembly);
    return status;
}
