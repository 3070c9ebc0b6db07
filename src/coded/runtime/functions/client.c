/* Sending commands to services, whether those are on workers or on the root. */
#include "coded/runtime/functions/client.h"

#include "coded/runtime/functions/keepalive.h"

#include <string.h>

tutti_status tutti_team_register(tutti_team *team, const char *name, const tutti_function *function, tutti_error *error)
{
    return tutti_registry_add(&team->registry, name, function, error);
}

tutti_status tutti_client_check_team(tutti_team *team, tutti_error *error)
{
    tutti_status status = tutti_team_check_root(team, error);
    if (status || tutti_keepalive_is_supported()) return status;
    return tutti_fail(error, TUTTI_INVALID,
                      "running functions on workers needs MPI_Init_thread with MPI_THREAD_SERIALIZED or higher");
}

void tutti_client_open(tutti_client *client, tutti_team *team, tutti_receive_function *receive, void *context)
{
    *client = (tutti_client){.team = team,
                             .worker_count = MAX(1, team->worker_count),
                             .listener = {.slot = team->next_slot, .receive = receive, .context = context}};
    team->next_slot++;
    tutti_mailbox_add_listener(team->mailbox, &client->listener);
}

void tutti_client_close(tutti_client *client)
{
    tutti_team *team = client->team;
    if (!team) return;

    tutti_mailbox_remove_listener(team->mailbox, &client->listener);
    tutti_service_release(team->service, client->listener.slot);
    for (int worker = 0; worker < team->worker_count; worker++)
        tutti_mailbox_release_slot(team->mailbox, worker, client->listener.slot);
    client->team = nullptr;
}

size_t tutti_input_count_bytes(const tutti_input *input)
{
    size_t bytes = 0;
    for (; input; input = input->next) bytes += input->bytes;
    return bytes;
}

void tutti_input_copy(void *destination, const tutti_input *input)
{
    for (; input; input = input->next)
        if (input->bytes) destination = mempcpy(destination, input->data, input->bytes);
}

tutti_status tutti_client_create_message(const tutti_client *client, tutti_worker_command command,
                                         const tutti_input *payload, tutti_queued_message **message, tutti_error *error)
{
    command.slot = client->listener.slot;
    command.piece_bytes = tutti_input_count_bytes(payload);
    if (command.piece_bytes / TUTTI_WORD_BYTES >= TUTTI_MAX_MESSAGE_WORDS)
        return tutti_fail(error, TUTTI_LIMIT, "%zu bytes do not fit in one message; the limit is %zu",
                          command.piece_bytes, TUTTI_MAX_MESSAGE_WORDS * TUTTI_WORD_BYTES - 1);

    *message = tutti_queued_message_try_create(client->team->mailbox, command, command.piece_bytes);
    if (!*message) return tutti_fail_memory(error);

    tutti_input_copy(tutti_queued_message_get_data(*message), payload);
    return TUTTI_OK;
}

void tutti_client_post(const tutti_client *client, int worker, tutti_queued_message *message)
{
    tutti_team *team = client->team;
    if (team->worker_count) {
        tutti_mailbox_post(team->mailbox, worker, message);
        return;
    }

    tutti_worker_command *copy = message ? tutti_allocate_large(message->word_count * TUTTI_WORD_BYTES) : nullptr;
    if (copy) memcpy(copy, &message->command, message->word_count * TUTTI_WORD_BYTES);
    if (!copy || !tutti_service_accept(team->service, copy)) tutti_mailbox_report_no_memory(team->mailbox, 0);
}

void tutti_client_post_command(const tutti_client *client, int worker, tutti_worker_command command)
{
    command.slot = client->listener.slot;
    tutti_queued_message *message = tutti_queued_message_create(client->team->mailbox, command, 0);
    tutti_client_post(client, worker, message);
    tutti_queued_message_release(message);
}

void tutti_client_poll(const tutti_client *client)
{
    tutti_team *team = client->team;
    if (team->worker_count) {
        tutti_team_poll(team);
        return;
    }
    if (!tutti_service_has_work(team->service)) return;

    tutti_response *response;
    if (!tutti_service_step(team->service, &response))
        tutti_mailbox_report_no_memory(team->mailbox, 0);
    else if (response)
        tutti_mailbox_dispatch(team->mailbox, 0, response);
}

void tutti_client_back_off(const tutti_client *client)
{
    if (client->team->worker_count) tutti_mailbox_back_off(client->team->mailbox);
}

double tutti_client_get_heartbeat_age(const tutti_client *client, int worker)
{
    return client->team->worker_count ? tutti_mailbox_get_heartbeat_age(client->team->mailbox, worker) : 0;
}

bool tutti_client_is_lost(const tutti_client *client, int worker)
{
    return client->team->worker_count && tutti_mailbox_is_lost(client->team->mailbox, worker);
}

void tutti_team_publish_failure(tutti_team *team, tutti_bytes details)
{
    free(team->failure);
    team->failure = tutti_allocate(details.bytes, 1);
    team->failure_bytes = team->failure ? details.bytes : 0;
    if (team->failure_bytes) memcpy(team->failure, details.data, details.bytes);
}

tutti_bytes tutti_team_take_failure(tutti_team *team)
{
    tutti_bytes details = {team->failure, team->failure_bytes};
    team->failure_bytes = 0;
    return details;
}
