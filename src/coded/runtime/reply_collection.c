/* Receives replies, and tries to decode the product whenever none is waiting. The root computes what the remaining
 * workers cannot provide.
 *
 * Workers multiply all their dense blocks by default. The spare copies of a sparse matrix would double their work, so
 * those are requested only when the first copy is late (a hedged request). */
#include "coded/runtime/reply_collection.h"

#include <stdlib.h>

/* Spare copies are requested after this multiple of the time that the first half of the blocks took. */
constexpr double HEDGE_TIME_FACTOR = 2.5;

/* Timeouts as fractions of the elapsed time: for another reply when the others suffice but are ill-conditioned, and for
 * a lost worker before the root computes its blocks. */
constexpr double SPARE_REPLY_TIME_FRACTION = 0.5;
constexpr double TAKEOVER_TIME_FRACTION = 0.25;

constexpr double MIN_TIMEOUT_SECONDS = 2e-3;
constexpr double MIN_LATE_SECONDS = 0.05; /* a shorter delay does not mark a worker as late */

typedef enum { BLOCK_UNREQUESTED, BLOCK_PENDING, BLOCK_DONE } block_state;

typedef struct {
    int pending_count, received_count;
    double first_reply_seconds; /* since `start` */
} worker_counters;

typedef struct {
    tutti_team *team;
    const tutti_distribution *distribution;
    tutti_assembly *assembly;
    const tutti_code *code;
    worker_counters *counters;
    block_state *states;
    bool can_hedge;
    double halfway_seconds;    /* from `start` until half of the required blocks had arrived */
    double last_reply_seconds; /* since `start` */
    double start;
} collection_state;

tutti_status tutti_collection_create_command(const tutti_distribution *distribution, tutti_assembly *assembly,
                                             size_t operand_row_count, tutti_worker_command *command,
                                             tutti_error *error)
{
    const tutti_product *product = &assembly->product;
    tutti_assembly_partition(assembly);
    size_t row_count =
        MAX(product->a->sparse ? product->c.row_count : assembly->result.block_height, operand_row_count);
    size_t max_element_count =
        TUTTI_MAX_MESSAGE_WORDS / howmany(tutti_element_get_bytes(product->c.element), TUTTI_WORD_BYTES);
    if (row_count * assembly->result.block_width > max_element_count)
        return tutti_fail(error, TUTTI_LIMIT,
                          "one message would have more than %zu elements; multiply fewer columns at a time",
                          max_element_count);

    distribution->team->product_count++;
    *command = (tutti_worker_command){.kind = TUTTI_COMMAND_MULTIPLY,
                                      .slot = distribution->slot,
                                      .product = distribution->team->product_count,
                                      .block = product->a->sparse ? product->code->source_count
                                                                  : tutti_code_get_block_count(product->code),
                                      .width = assembly->result.block_width,
                                      .factor = 1.0 / product->code->source_count};
    return TUTTI_OK;
}

static void set_state(collection_state *self, int block, block_state state)
{
    worker_counters *counters = &self->counters[self->distribution->owner[block]];
    counters->pending_count += (state == BLOCK_PENDING) - (self->states[block] == BLOCK_PENDING);
    self->states[block] = state;
}

/* Makes `worker` skip those blocks after `received_block` that would give the decoder no new information. */
static void skip_redundant_blocks(collection_state *self, int worker, int received_block)
{
    const int *next_block = self->distribution->next_block;
    int block = next_block[received_block];
    if (block < 0 || self->states[block] != BLOCK_PENDING) return;

    while (block >= 0 && self->code->is_redundant(&self->assembly->decoder, block)) {
        set_state(self, block, BLOCK_DONE);
        block = next_block[block];
    }
    if (block == next_block[received_block]) return;

    tutti_worker_command command = {.kind = TUTTI_COMMAND_SKIP, .block = block < 0 ? LONG_MAX : block};
    tutti_mailbox_post_command(self->team->mailbox, worker, command);
}

static void handle_reply(collection_state *self, tutti_received_reply received)
{
    tutti_progress *progress = &self->team->progress;
    worker_counters *counters = &self->counters[received.worker];
    int block = (int)received.reply->block;
    tutti_assembly_add(self->assembly, block, received.reply + 1);
    bool is_owner = self->distribution->owner[block] == received.worker; /* or it is the target */
    if (is_owner) set_state(self, block, BLOCK_DONE);

    self->last_reply_seconds = tutti_now() - self->start;
    if (!counters->received_count) counters->first_reply_seconds = self->last_reply_seconds;
    counters->received_count++;
    self->team->is_late[received.worker + 1] = false;

    progress->received = tutti_decoder_get_block_count(&self->assembly->decoder);
    if (2 * (progress->received - 1) < progress->needed) self->halfway_seconds = self->last_reply_seconds;
    if (is_owner && self->code->is_redundant && !self->can_hedge) skip_redundant_blocks(self, received.worker, block);
}

static bool is_expected_soon(const collection_state *self, int block, double max_heartbeat_age)
{
    return self->states[block] == BLOCK_PENDING &&
           tutti_mailbox_get_heartbeat_age(self->team->mailbox, self->distribution->owner[block]) <= max_heartbeat_age;
}

/* Requests the spare copies of each missing source whose first copy is not pending on a worker with a heartbeat age of
 * at most `max_heartbeat_age`; a negative age selects all missing sources. Returns whether it requested any. */
static bool request_spare_copies(collection_state *self, double max_heartbeat_age)
{
    bool has_requested = false;
    for (int block = self->code->source_count; self->can_hedge && block < tutti_code_get_block_count(self->code);
         block++) {
        int source = self->code->source_of_block[block];
        int owner = self->distribution->owner[block];
        if (owner == TUTTI_NO_WORKER || self->states[block] != BLOCK_UNREQUESTED) continue;
        if (self->assembly->decoder.is_received[source] || is_expected_soon(self, source, max_heartbeat_age)) continue;

        set_state(self, block, BLOCK_PENDING);
        tutti_mailbox_post_command(self->team->mailbox, owner,
                                   (tutti_worker_command){.kind = TUTTI_COMMAND_INCLUDE, .block = block});
        has_requested = true;
    }
    return has_requested;
}

/* The root has the matrix and is otherwise idle, so it computes the blocks that the decoder requests. */
static tutti_status try_decode(collection_state *self)
{
    tutti_status status = tutti_assembly_attempt(self->assembly);
    while (status == TUTTI_INACCURATE && self->assembly->decoder.requested_source >= 0) {
        self->team->progress.received++;
        status = tutti_assembly_compute(self->assembly, self->assembly->decoder.requested_source);
        if (!status) status = tutti_assembly_attempt(self->assembly);
    }
    return status;
}

/* Returns whether to wait for more replies, and requests spare copies that are due. Waiting ends when no live worker
 * has a pending block, or when the replies suffice and a further one has timed out. */
static bool extend_wait(collection_state *self)
{
    const tutti_progress *progress = &self->team->progress;
    const tutti_mailbox *mailbox = self->team->mailbox;
    double elapsed_seconds = tutti_now() - self->start;
    bool has_enough_replies = progress->received >= progress->needed;

    const tutti_remote_rows *remote = self->assembly->product.a->remote;
    double spare_deadline = self->last_reply_seconds * (1 + SPARE_REPLY_TIME_FRACTION) + MIN_TIMEOUT_SECONDS;
    if (remote) spare_deadline += remote->seconds;
    if (has_enough_replies && elapsed_seconds > spare_deadline) return false;

    bool is_past_halfway = 2 * progress->received >= progress->needed;
    if (is_past_halfway && elapsed_seconds > HEDGE_TIME_FACTOR * self->halfway_seconds) request_spare_copies(self, -1);

    double timeout_seconds = tutti_mailbox_get_timeout(mailbox) + TAKEOVER_TIME_FRACTION * elapsed_seconds;
    for (int worker = 0; worker < self->team->worker_count; worker++)
        if (self->counters[worker].pending_count && tutti_mailbox_get_heartbeat_age(mailbox, worker) <= timeout_seconds)
            return true;
    if (request_spare_copies(self, -1)) return true;

    /* Without any live worker, the call waits until one recovers or tutti_team_check_health fails. */
    return !has_enough_replies && tutti_team_count_live_workers(self->team) == 0;
}

static tutti_status collect_replies(collection_state *self, tutti_error *error)
{
    tutti_team *team = self->team;
    bool has_new_blocks = false;
    while (true) {
        tutti_received_reply received;
        bool has_reply = tutti_mailbox_poll(team->mailbox, &received);
        if (has_reply && received.reply->product == team->product_count) {
            handle_reply(self, received);
            has_new_blocks = true;
        }
        if (has_reply && self->assembly->decoder.received_source_count < self->code->source_count) continue;

        tutti_status status = has_new_blocks ? try_decode(self) : TUTTI_INACCURATE;
        if (status != TUTTI_INACCURATE) return tutti_collection_describe_status(self->assembly, status, error);
        status = tutti_distribution_report_progress(self->distribution, error);
        if (status) return status;

        if (!has_new_blocks) {
            if (!extend_wait(self)) break;
            tutti_mailbox_back_off(team->mailbox);
        }
        has_new_blocks = false;
    }
    return tutti_collection_describe_status(self->assembly, tutti_assembly_finish(self->assembly), error);
}

static void mark_pending_blocks(collection_state *self, long block_count)
{
    for (int block = 0; block < block_count; block++)
        if (self->distribution->owner[block] != TUTTI_NO_WORKER) set_state(self, block, BLOCK_PENDING);
    for (int worker = 0; worker < self->team->worker_count; worker++)
        self->team->is_late[worker + 1] = self->counters[worker].pending_count > 0;
    request_spare_copies(self, fmax(MIN_TIMEOUT_SECONDS, self->distribution->product_seconds / 2));
}

static void stop_workers(const collection_state *self)
{
    tutti_team *team = self->team;
    tutti_mailbox_drop_stale(team->mailbox);
    for (int worker = 0; worker < team->worker_count; worker++) {
        const worker_counters *counters = &self->counters[worker];
        bool has_blocks = self->distribution->first_block[worker] >= 0;
        bool is_slow = 2 * counters->received_count * self->code->worker_count < self->code->threshold ||
                       counters->first_reply_seconds > 2 * self->halfway_seconds + MIN_LATE_SECONDS;
        team->is_late[worker + 1] = has_blocks ? is_slow : tutti_mailbox_is_lost(team->mailbox, worker);

        if (counters->pending_count || (has_blocks && self->distribution->slot < TUTTI_SLOT_FIRST_PERSISTENT))
            tutti_mailbox_post_command(team->mailbox, worker, (tutti_worker_command){.kind = TUTTI_COMMAND_STOP});
    }
}

tutti_status tutti_collection_describe_status(const tutti_assembly *assembly, tutti_status status, tutti_error *error)
{
    const tutti_remote_rows *remote = assembly->product.a->remote;
    if (remote && remote->status) return tutti_fail(error, remote->status, "%s", remote->error.message);
    if (status != TUTTI_INACCURATE) return status ? tutti_fail_memory(error) : TUTTI_OK;
    if (tutti_element_is_exact(assembly->product.c.element))
        return tutti_fail(error, status, "the product does not pass its check; was the matrix changed?");
    return tutti_fail(error, status,
                      "even computed plainly, the product misses the tolerance of %g: it overflows, the tolerance is "
                      "below the rounding of its type, or the matrix was changed",
                      assembly->product.tolerance);
}

void tutti_collection_finish(tutti_team *team, tutti_assembly *assembly)
{
    team->progress.recomputed = assembly->recomputed_count;
    tutti_assembly_free(assembly);
    tutti_team_update_progress(team);
}

tutti_status tutti_collection_run(tutti_distribution *distribution, tutti_assembly *assembly,
                                  const tutti_worker_command *command, tutti_error *error)
{
    tutti_team *team = distribution->team;
    const tutti_code *code = assembly->product.code;
    collection_state self = {.team = team,
                             .distribution = distribution,
                             .assembly = assembly,
                             .code = code,
                             .counters = tutti_allocate(team->worker_count, sizeof *self.counters),
                             .states = tutti_allocate(tutti_code_get_block_count(code), sizeof *self.states),
                             .can_hedge = command->block < tutti_code_get_block_count(code),
                             .start = tutti_now()};

    team->progress.handed_out = 1;
    team->progress.survives = tutti_distribution_count_tolerated_losses(distribution, code);
    tutti_status status = tutti_assembly_begin(assembly);
    if (!status && self.counters && self.states) {
        mark_pending_blocks(&self, command->block);
        status = collect_replies(&self, error);
        stop_workers(&self);
    } else {
        status = tutti_fail_memory(error);
    }

    distribution->product_seconds = tutti_now() - self.start;
    free(self.counters);
    free(self.states);
    tutti_collection_finish(team, assembly);
    return status;
}

tutti_status tutti_collection_run_locally(tutti_team *team, tutti_assembly *assembly, tutti_error *error)
{
    const tutti_strided_matrix *c = &assembly->product.c;
    tutti_status status = TUTTI_OK;
    if (c->row_count && c->column_count) {
        status = tutti_assembly_begin(assembly);
        if (!status) status = tutti_assembly_finish(assembly);
    }

    team->progress.handed_out = 1;
    team->progress.received = team->progress.needed;
    status = tutti_collection_describe_status(assembly, status, error);
    tutti_collection_finish(team, assembly);
    return status;
}
