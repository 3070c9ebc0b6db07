/* Placing and loading the copies of shards. */
#include "coded/runtime/functions/shards.h"

#include <string.h>
#include <xxhash.h>

constexpr double MIN_LOAD_WAIT_SECONDS = 1;

static bool has_copy_on(const tutti_shard *shard, int worker)
{
    for (size_t i = 0; i < shard->copy_count; i++)
        if (shard->copies[i].worker == worker) return true;
    return false;
}

static void add_copy(tutti_shard_table *table, tutti_shard *shard, int worker)
{
    if (!tutti_reserve(&shard->copies, &shard->copy_capacity, shard->copy_count + 1, sizeof *shard->copies)) {
        tutti_mailbox_report_no_memory(table->client->team->mailbox, 0);
        return;
    }

    shard->copies[shard->copy_count] = (tutti_shard_copy){.worker = worker};
    shard->copy_count++;
    table->holders[worker].held_count++;
    table->holders[worker].loading_count++;
    tutti_client_post(table->client, worker, shard->message);
}

/* Picks the live worker with the fewest shards, so one owner's shards are spread over many workers, who share its work
 * when it is late. */
static void add_spare_copy(tutti_shard_table *table, tutti_shard *shard)
{
    int worker_count = table->client->worker_count;
    int best = -1;
    for (int step = 1; step < worker_count; step++) {
        int worker = (shard->message->command.owner + step) % worker_count;
        if (best >= 0 && table->holders[worker].held_count >= table->holders[best].held_count) continue;
        if (!has_copy_on(shard, worker) && !tutti_client_is_lost(table->client, worker)) best = worker;
    }
    if (best >= 0) add_copy(table, shard, best);
}

static int count_responsive_copies(const tutti_shard_table *table, const tutti_shard *shard, double max_heartbeat_age)
{
    int count = 0;
    for (size_t i = 0; i < shard->copy_count; i++)
        count += tutti_client_get_heartbeat_age(table->client, shard->copies[i].worker) <= max_heartbeat_age;
    return count;
}

void tutti_shard_table_repair(tutti_shard_table *table)
{
    const tutti_team *team = table->client->team;
    if (table->failure || tutti_team_count_live_workers(team) == team->worker_count) return;

    double timeout = tutti_mailbox_get_timeout(team->mailbox);
    for (tutti_shard *shard = table->shards; shard < table->shards + table->count; shard++) {
        bool is_unavailable = count_responsive_copies(table, shard, timeout) == 0;
        bool is_degraded = count_responsive_copies(table, shard, timeout + table->load_seconds) < table->copy_count;
        if (is_unavailable || is_degraded) add_spare_copy(table, shard);
    }
}

int tutti_shard_table_count_copies(const tutti_shard_table *table)
{
    double timeout = tutti_mailbox_get_timeout(table->client->team->mailbox);
    int min_count = INT_MAX;
    for (size_t index = 0; index < table->count; index++) {
        int count = count_responsive_copies(table, &table->shards[index], timeout);
        min_count = MIN(min_count, count);
    }
    return min_count;
}

void tutti_shard_table_confirm(tutti_shard_table *table, int worker, tutti_response *response)
{
    long index = response->reply.block;
    tutti_shard *shard = &table->shards[index];
    uint64_t checksum = XXH3_64bits(tutti_response_get_data(response), response->data_bytes);
    table->holders[worker].loading_count--;
    for (size_t i = 0; i < shard->copy_count; i++) shard->copies[i].is_loaded |= shard->copies[i].worker == worker;

    if (!response->status && shard->is_loaded && checksum != shard->checksum) {
        free(response);
        response = tutti_response_fail(nullptr, TUTTI_INVALID, "its data has changed since it was first loaded");
        if (!response) {
            tutti_mailbox_report_no_memory(table->client->team->mailbox, 0);
            return;
        }
        response->reply.block = index;
    }

    if (response->status && !table->failure) {
        table->failure = response;
        return;
    }

    shard->is_loaded = true;
    shard->checksum = checksum;
    free(response);
}

/* Lost workers own nothing, unless all are lost. */
static void choose_owners(tutti_shard_table *table)
{
    int live_count = tutti_team_count_live_workers(table->client->team);
    size_t owner_count = MIN(table->count, (size_t)(live_count ? live_count : table->client->worker_count));
    size_t owner_index = 0;
    for (int worker = 0; owner_index < owner_count; worker++) {
        if (live_count && tutti_client_is_lost(table->client, worker)) continue;

        tutti_shard_holder *holder = &table->holders[worker];
        holder->first_owned = tutti_partition_get_offset(table->count, owner_count, owner_index);
        owner_index++;
        holder->owned_count = tutti_partition_get_offset(table->count, owner_count, owner_index) - holder->first_owned;
    }
}

static tutti_status send_owned_shards(tutti_shard_table *table, tutti_worker_command command, const tutti_input *shards,
                                      tutti_error *error)
{
    const tutti_shard_holder *holder = &table->holders[command.owner];
    for (size_t index = holder->first_owned; index < holder->first_owned + holder->owned_count; index++) {
        tutti_shard *shard = &table->shards[index];
        command.block = (long)index;
        tutti_status status =
            tutti_client_create_message(table->client, command, &shards[index], &shard->message, error);
        if (status) return status;

        add_copy(table, shard, command.owner);
    }
    return TUTTI_OK;
}

static bool is_any_worker_loading(const tutti_shard_table *table)
{
    for (int worker = 0; worker < table->client->worker_count; worker++)
        if (table->holders[worker].loading_count && !tutti_client_is_lost(table->client, worker)) return true;
    return false;
}

/* Once every shard has one copy, the other copies get as long again for each copy. */
static tutti_status wait_until_loaded(tutti_shard_table *table, tutti_error *error)
{
    double start = tutti_now();
    double deadline = INFINITY;
    size_t loaded_count = 0;
    for (;;) {
        tutti_client_poll(table->client);
        tutti_shard_table_repair(table);
        tutti_status status = tutti_team_report_progress(table->client->team, error);
        if (status || table->failure) return status;

        while (loaded_count < table->count && table->shards[loaded_count].is_loaded) loaded_count++;
        double seconds = tutti_now() - start;
        if (loaded_count == table->count) {
            deadline = fmin(deadline, table->copy_count * seconds + MIN_LOAD_WAIT_SECONDS);
            if (seconds > deadline || !is_any_worker_loading(table)) break;
        }
        tutti_client_back_off(table->client);
    }

    table->load_seconds = tutti_now() - start;
    return TUTTI_OK;
}

tutti_status tutti_shard_table_distribute(tutti_shard_table *table, const char *function, const tutti_input *shards,
                                          tutti_error *error)
{
    table->shards = tutti_allocate(table->count, sizeof *table->shards);
    table->holders = tutti_allocate(table->client->worker_count, sizeof *table->holders);
    if (!table->shards || !table->holders) return tutti_fail_memory(error);

    choose_owners(table);
    tutti_worker_command command = {.kind = TUTTI_COMMAND_LOAD_SHARD};
    tutti_status status = tutti_function_copy_name(command.function, function, error);
    for (command.owner = 0; !status && command.owner < table->client->worker_count; command.owner++)
        status = send_owned_shards(table, command, shards, error);
    if (status) return status;

    for (int copy = 1; copy < table->copy_count; copy++)
        for (size_t index = 0; index < table->count; index++) add_spare_copy(table, &table->shards[index]);
    return wait_until_loaded(table, error);
}

void tutti_shard_table_free(tutti_shard_table *table)
{
    for (size_t index = 0; table->shards && index < table->count; index++) {
        tutti_queued_message_release(table->shards[index].message);
        free(table->shards[index].copies);
    }

    free(table->shards);
    free(table->holders);
    free(table->failure);
}
