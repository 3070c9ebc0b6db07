/* Tracks the owner of each block, and plans migrations. */
#include "coded/runtime/distribution.h"

#include "coded/runtime/transfer.h"

#include <stdlib.h>

constexpr double REPAIR_TIME_FRACTION = 0.25; /* of `product_seconds` */

/* A worker stores at most this multiple of its own block count, which bounds its memory. */
constexpr int MAX_LOAD_FACTOR = 2;

static int get_block_count(const tutti_distribution *self)
{
    return tutti_code_get_block_count(self->code);
}

static int get_home(const tutti_distribution *self, int block)
{
    return self->home[block % self->code->worker_count];
}

static int compare_descending(const void *a, const void *b)
{
    return *(const int *)b - *(const int *)a;
}

/* For a code that needs any `threshold` blocks. The worst case loses the workers with the most blocks. */
static int count_losses_to_threshold(const tutti_distribution *self, int threshold)
{
    int block_counts[TUTTI_MAX_WORKERS] = {};
    int remaining_count = 0;
    for (int block = 0; block < get_block_count(self); block++) {
        if (self->owner[block] == TUTTI_NO_WORKER) continue;
        block_counts[self->owner[block]]++;
        remaining_count++;
    }
    qsort(block_counts, self->team->worker_count, sizeof *block_counts, compare_descending);

    int loss_count = 0;
    while (loss_count < self->team->worker_count && remaining_count - block_counts[loss_count] >= threshold) {
        remaining_count -= block_counts[loss_count];
        loss_count++;
    }
    return loss_count;
}

int tutti_distribution_count_tolerated_losses(const tutti_distribution *self, const tutti_code *code)
{
    if (!self->has_displaced_blocks) return code->spare_worker_count;
    if (code->is_mds) return count_losses_to_threshold(self, code->threshold);
    for (int block = 0; block < get_block_count(self); block++)
        if (self->owner[block] == TUTTI_NO_WORKER) return 0;
    return code->decode ? 0 : code->spare_worker_count; /* copies of a source never share a worker */
}

static void index_owners(tutti_distribution *self)
{
    for (int worker = 0; worker < self->team->worker_count; worker++) self->first_block[worker] = -1;
    self->has_displaced_blocks = false;

    for (int block = get_block_count(self) - 1; block >= 0; block--) {
        int worker = self->owner[block];
        self->has_displaced_blocks |= worker != get_home(self, block);
        if (worker == TUTTI_NO_WORKER) continue;
        self->next_block[block] = self->first_block[worker];
        self->first_block[worker] = block;
    }
}

static void release_slot(const tutti_distribution *self, int worker)
{
    tutti_mailbox_release_slot(self->team->mailbox, worker, self->slot);
}

void tutti_distribution_evict(tutti_distribution *self, int worker)
{
    bool has_blocks = false;
    for (int block = 0; block < get_block_count(self); block++) {
        has_blocks |= self->owner[block] == worker || self->target[block] == worker;
        if (self->owner[block] == worker) self->owner[block] = TUTTI_NO_WORKER;
        if (self->target[block] == worker) self->target[block] = TUTTI_NO_WORKER;
    }

    self->is_evicted[worker] = true;
    self->needs_rebalancing = true;
    if (has_blocks) release_slot(self, worker);
    index_owners(self);
}

void tutti_distribution_update_liveness(tutti_distribution *self)
{
    const tutti_mailbox *mailbox = self->team->mailbox;
    if (!tutti_team_count_live_workers(self->team)) return; /* there is no substitute; the network may be down */
    for (int worker = 0; worker < self->team->worker_count; worker++) {
        double heartbeat_age = tutti_mailbox_get_heartbeat_age(mailbox, worker);
        if (!self->is_evicted[worker] && heartbeat_age > tutti_mailbox_get_timeout(mailbox) + self->store_seconds) {
            tutti_distribution_evict(self, worker);
        } else if (self->is_evicted[worker] && heartbeat_age == 0) {
            self->is_evicted[worker] = false;
            self->needs_rebalancing = true;
        }
    }
}

static int get_destination(const tutti_distribution *self, int block)
{
    return self->target[block] != TUTTI_NO_WORKER ? self->target[block] : self->owner[block];
}

/* Returns the worker with the fewest blocks that is below the load limit and has no other copy of the same source, or
 * TUTTI_NO_WORKER. */
static int choose_substitute(const tutti_distribution *self, int block, const int *block_counts)
{
    const int *copy_of = self->code->source_of_block;
    bool has_copy[TUTTI_MAX_WORKERS] = {};
    if (copy_of[block] >= 0 && !self->code->decode) {
        for (int other = 0; other < get_block_count(self); other++) {
            int worker = get_destination(self, other);
            if (copy_of[other] == copy_of[block] && worker != TUTTI_NO_WORKER) has_copy[worker] = true;
        }
    }

    int substitute = TUTTI_NO_WORKER;
    int min_count = MAX_LOAD_FACTOR * self->code->chunk_count;
    for (int worker = 0; worker < self->team->worker_count; worker++) {
        if (has_copy[worker] || self->is_evicted[worker] || tutti_mailbox_is_lost(self->team->mailbox, worker))
            continue;
        if (block_counts[worker] < min_count) {
            substitute = worker;
            min_count = block_counts[worker];
        }
    }
    return substitute;
}

/* Targets each block at its home worker if that is live, and each block without an owner at a substitute. */
static void plan_migration(tutti_distribution *self)
{
    int block_count = get_block_count(self);
    int block_counts[TUTTI_MAX_WORKERS] = {};
    for (int block = 0; block < block_count; block++) {
        int home = get_home(self, block);
        if (self->owner[block] != home && !self->is_evicted[home]) self->target[block] = home;

        int destination = get_destination(self, block);
        if (destination != TUTTI_NO_WORKER) block_counts[destination]++;
    }

    for (int block = 0; self->can_migrate && block < block_count; block++) {
        if (get_destination(self, block) != TUTTI_NO_WORKER) continue;
        self->target[block] = choose_substitute(self, block, block_counts);
        if (self->target[block] != TUTTI_NO_WORKER) block_counts[self->target[block]]++;
    }

    for (int block = 0; block < block_count; block++) self->is_migrating |= self->target[block] != TUTTI_NO_WORKER;
    self->needs_rebalancing = false;
    self->offset = 0;
}

/* Workers execute commands in order, so a target owns its block once the last piece is queued. */
static void finish_migration(tutti_distribution *self)
{
    for (int block = 0; block < get_block_count(self); block++) {
        if (self->target[block] == TUTTI_NO_WORKER) continue;
        if (self->owner[block] != TUTTI_NO_WORKER)
            tutti_mailbox_post_command(
                self->team->mailbox, self->owner[block],
                (tutti_worker_command){.kind = TUTTI_COMMAND_DROP, .slot = self->slot, .block = block});
        self->owner[block] = self->target[block];
        self->target[block] = TUTTI_NO_WORKER;
    }

    self->is_migrating = false;

    tutti_transfer_free_strips(self);
    index_owners(self);
}

static tutti_status advance_migration(tutti_distribution *self, tutti_error *error)
{
    tutti_status status = tutti_transfer_post_next(self, error);
    if (!status && tutti_transfer_get_fraction(self) >= 1) finish_migration(self);
    return status;
}

/* Marks the workers that are not evicted and whose backlog exceeds `max_backlog_bytes`. Returns their count. */
static int mark_late_workers(const tutti_distribution *self, size_t max_backlog_bytes)
{
    int late_count = 0;
    for (int worker = 0; worker < self->team->worker_count; worker++) {
        size_t backlog_bytes = tutti_mailbox_get_backlog_bytes(self->team->mailbox, worker);
        bool is_late = !self->is_evicted[worker] && backlog_bytes > max_backlog_bytes;
        self->team->is_late[worker + 1] = is_late;
        late_count += is_late;
    }
    return late_count;
}

tutti_status tutti_distribution_report_progress(const tutti_distribution *self, tutti_error *error)
{
    const tutti_remote_rows *remote = self->operand->remote;
    if (remote && remote->status) return tutti_fail(error, remote->status, "%s", remote->error.message);
    return tutti_team_report_progress(self->team, error);
}

/* Waits until no backlog exceeds `max_backlog_bytes`. After `*timeout_seconds`, it tolerates `max_late_count` such
 * workers, and sets `*timeout_seconds` to 0 for later calls. */
static tutti_status wait_for_backlogs(tutti_distribution *self, size_t max_backlog_bytes, int max_late_count,
                                      double *timeout_seconds, tutti_error *error)
{
    double start = tutti_now();
    while (true) {
        tutti_team_poll(self->team);
        tutti_distribution_update_liveness(self);
        int late_count = mark_late_workers(self, max_backlog_bytes);
        tutti_status status = tutti_distribution_report_progress(self, error);
        if (status || late_count == 0) return status;

        if (late_count <= max_late_count && tutti_now() - start >= *timeout_seconds) {
            *timeout_seconds = 0;
            return TUTTI_OK;
        }
        tutti_mailbox_back_off(self->team->mailbox);
    }
}

/* All integer tables share the allocation of `home`. */
static bool allocate_tables(tutti_distribution *self)
{
    size_t worker_count = self->team->worker_count;
    size_t block_count = get_block_count(self);
    self->home = tutti_allocate(2 * worker_count + 3 * block_count, sizeof(int));
    self->is_evicted = tutti_allocate(worker_count, sizeof(bool));
    if (!self->home || !self->is_evicted) return false;

    self->first_block = self->home + worker_count;
    self->owner = self->first_block + worker_count;
    self->target = self->owner + block_count;
    self->next_block = self->target + block_count;
    for (size_t block = 0; block < block_count; block++) {
        self->owner[block] = TUTTI_NO_WORKER;
        self->target[block] = TUTTI_NO_WORKER;
    }
    return true;
}

static void choose_homes(tutti_distribution *self, const tutti_distribution *reference)
{
    int required_count = self->code->worker_count;
    if (reference) {
        for (int i = 0; i < required_count; i++) self->home[i] = reference->home[i];
        return;
    }

    bool can_skip_lost = tutti_team_count_live_workers(self->team) >= required_count;
    int home_count = 0;
    for (int worker = 0; home_count < required_count; worker++) {
        if (can_skip_lost && tutti_mailbox_is_lost(self->team->mailbox, worker)) continue;
        self->home[home_count] = worker;
        home_count++;
    }
}

tutti_status tutti_distribution_store(tutti_distribution *self, const tutti_distribution *reference, int max_late_count,
                                      double timeout_seconds, tutti_error *error)
{
    if (!allocate_tables(self)) return tutti_fail_memory(error);

    double start = tutti_now();
    choose_homes(self, reference);
    index_owners(self);
    tutti_distribution_update_liveness(self);
    plan_migration(self);

    int unused_count = self->team->worker_count - self->code->worker_count;
    tutti_status status = TUTTI_OK;
    while (!status && self->is_migrating) {
        status = advance_migration(self, error);
        self->team->progress.handed_out = self->is_migrating ? tutti_transfer_get_fraction(self) : 1;

        bool should_drain = !self->is_migrating && timeout_seconds != 0;
        size_t max_backlog_bytes = should_drain ? 0 : tutti_transfer_get_window_bytes(self);
        if (!status)
            status = wait_for_backlogs(self, max_backlog_bytes, max_late_count + unused_count, &timeout_seconds, error);
    }

    self->store_seconds = tutti_now() - start;
    return status;
}

static bool can_targets_accept_more(const tutti_distribution *self)
{
    size_t window_bytes = tutti_transfer_get_window_bytes(self);
    for (int block = 0; block < get_block_count(self); block++) {
        int target = self->target[block];
        if (target == TUTTI_NO_WORKER) continue;
        if (tutti_mailbox_get_backlog_bytes(self->team->mailbox, target) > window_bytes) return false;
    }
    return true;
}

tutti_status tutti_distribution_repair(tutti_distribution *self, tutti_error *error)
{
    tutti_distribution_update_liveness(self);
    if (!self->is_migrating && self->needs_rebalancing) plan_migration(self);

    tutti_status status = TUTTI_OK;
    double deadline = tutti_now() + REPAIR_TIME_FRACTION * self->product_seconds;
    while (!status && self->is_migrating && can_targets_accept_more(self)) {
        status = advance_migration(self, error);
        tutti_team_poll(self->team);
        if (tutti_now() >= deadline) break;
    }
    return status;
}

void tutti_distribution_broadcast(const tutti_distribution *self, tutti_queued_message *message)
{
    for (int worker = 0; worker < self->team->worker_count; worker++)
        if (self->first_block[worker] >= 0) tutti_mailbox_post(self->team->mailbox, worker, message);
    tutti_queued_message_release(message);
}

void tutti_distribution_free(tutti_distribution *self)
{
    bool has_tables = self->next_block != nullptr;
    if (has_tables && self->slot >= TUTTI_SLOT_FIRST_PERSISTENT) {
        for (int worker = 0; worker < self->team->worker_count; worker++)
            if (!self->is_evicted[worker]) release_slot(self, worker);
    }

    tutti_transfer_free_strips(self);
    free(self->home);
    free(self->is_evicted);
    *self = (tutti_distribution){};
}
