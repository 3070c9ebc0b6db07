/* The root's connection to the workers' services, for one executor, sum or sharded operator. A team without workers
 * has one service on the root, which stands for worker 0. */
#pragma once

#include "coded/runtime/team.h"

typedef struct {
    tutti_team *team;
    int worker_count; /* at least 1 */
    tutti_listener listener;
} tutti_client;

/* Refuses a rank other than the root, and an MPI whose thread level does not allow the keepalive thread. */
[[nodiscard]] tutti_status tutti_client_check_team(tutti_team *team, tutti_error *error);

/* Takes a new slot. `receive` gets its responses during any call on the team, and must not poll. */
void tutti_client_open(tutti_client *client, tutti_team *team, tutti_receive_function *receive, void *context);

/* Makes the workers release the slot. Does nothing for a client that is all zeros. */
void tutti_client_close(tutti_client *client);

size_t tutti_input_count_bytes(const tutti_input *input);
void tutti_input_copy(void *destination, const tutti_input *input);

/* A message in the client's slot, with `payload`, which may be nullptr. The caller releases it. */
[[nodiscard]] tutti_status tutti_client_create_message(const tutti_client *client, tutti_worker_command command,
                                                       const tutti_input *payload, tutti_queued_message **message,
                                                       tutti_error *error);

/* A lack of memory in these two is reported by tutti_team_check_health. */
void tutti_client_post(const tutti_client *client, int worker, tutti_queued_message *message);
void tutti_client_post_command(const tutti_client *client, int worker, tutti_worker_command command);

/* Delivers the responses that have arrived. */
void tutti_client_poll(const tutti_client *client);

/* Call it when there is nothing to do but poll again. */
void tutti_client_back_off(const tutti_client *client);

/* As tutti_mailbox_get_heartbeat_age. */
double tutti_client_get_heartbeat_age(const tutti_client *client, int worker);
bool tutti_client_is_lost(const tutti_client *client, int worker);

/* Keeps a copy of `details` for tutti_team_take_failure. */
void tutti_team_publish_failure(tutti_team *team, tutti_bytes details);
