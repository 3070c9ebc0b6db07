/* A worker's queue of function calls, and the shards that it holds. It does not communicate: commands go in and
 * responses come out, so a root without workers runs one too. */
#pragma once

#include "coded/runtime/functions/registry.h"

typedef struct tutti_service tutti_service;

/* `worker` is this worker's index. `registry` must outlive the service. Returns nullptr without memory. */
tutti_service *tutti_service_create(const tutti_registry *registry, int worker);
void tutti_service_free(tutti_service *service);

/* Takes ownership of a command of the kind TUTTI_COMMAND_TASK or later, with its data. Returns false without memory. */
[[nodiscard]] bool tutti_service_accept(tutti_service *service, tutti_worker_command *command);

/* Drops what remains of the evaluation of a sum. */
void tutti_service_stop_evaluation(tutti_service *service);

/* Drops the tasks and the shards of a slot. */
void tutti_service_release(tutti_service *service, long slot);

bool tutti_service_has_work(const tutti_service *service);

/* Calls at most one function. `*response`, which the caller frees, may be nullptr. Returns false without memory. */
[[nodiscard]] bool tutti_service_step(tutti_service *service, tutti_response **response);
