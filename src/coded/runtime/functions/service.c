/* Running tasks, and loading and evaluating shards, in the order in which they were requested. */
#include "coded/runtime/functions/service.h"

#include "util/assertion.h"

#include <string.h>
#include <sys/queue.h>

typedef struct resident_shard {
    TAILQ_ENTRY(resident_shard) link;
    tutti_worker_command header;   /* of its TUTTI_COMMAND_LOAD_SHARD */
    tutti_worker_command *message; /* that command with the shard's bytes; nullptr if the function has `load` */
    void *state;
} resident_shard;

typedef struct job {
    TAILQ_ENTRY(job) link;
    tutti_worker_command *command;
    bool is_announced, is_cancelled; /* of a task */
    resident_shard *next_shard;      /* of an evaluation that has begun */
    tutti_response *total;           /* of the shards before `next_shard` */
} job;

struct tutti_service {
    const tutti_registry *registry;
    int worker;
    TAILQ_HEAD(, job) jobs;
    TAILQ_HEAD(, resident_shard) shards; /* in order of arrival */
    tutti_worker_command *parameters;    /* the TUTTI_COMMAND_EVALUATE of the current evaluation, or nullptr */
};

static tutti_bytes get_payload(const tutti_worker_command *command)
{
    return (tutti_bytes){command + 1, command->piece_bytes};
}

static bool is_evaluation(const tutti_worker_command *command)
{
    return command->kind == TUTTI_COMMAND_EVALUATE || command->kind == TUTTI_COMMAND_EVALUATE_SHARD;
}

tutti_service *tutti_service_create(const tutti_registry *registry, int worker)
{
    tutti_service *service = tutti_allocate(1, sizeof *service);
    if (!service) return nullptr;

    service->registry = registry;
    service->worker = worker;
    TAILQ_INIT(&service->jobs);
    TAILQ_INIT(&service->shards);
    return service;
}

static void remove_job(tutti_service *service, job *entry)
{
    TAILQ_REMOVE(&service->jobs, entry, link);
    if (entry->command != service->parameters) free(entry->command);
    free(entry->total);
    free(entry);
}

static void remove_shard(tutti_service *service, resident_shard *shard)
{
    const tutti_function *function = tutti_registry_find(service->registry, shard->header.function);
    if (function->release && function->load) function->release(function->context, shard->state);

    TAILQ_REMOVE(&service->shards, shard, link);
    free(shard->message);
    free(shard);
}

void tutti_service_stop_evaluation(tutti_service *service)
{
    for (job *entry = TAILQ_FIRST(&service->jobs), *next; entry; entry = next) {
        next = TAILQ_NEXT(entry, link);
        if (is_evaluation(entry->command)) remove_job(service, entry);
    }

    free(service->parameters);
    service->parameters = nullptr;
}

/* A negative `slot` stands for all. */
void tutti_service_release(tutti_service *service, long slot)
{
    if (service->parameters && (slot < 0 || service->parameters->slot == slot)) tutti_service_stop_evaluation(service);

    for (job *entry = TAILQ_FIRST(&service->jobs), *next; entry; entry = next) {
        next = TAILQ_NEXT(entry, link);
        if (slot < 0 || entry->command->slot == slot) remove_job(service, entry);
    }

    for (resident_shard *shard = TAILQ_FIRST(&service->shards), *next; shard; shard = next) {
        next = TAILQ_NEXT(shard, link);
        if (slot < 0 || shard->header.slot == slot) remove_shard(service, shard);
    }
}

void tutti_service_free(tutti_service *service)
{
    if (service) tutti_service_release(service, -1);
    free(service);
}

static bool have_same_id(const tutti_worker_command *a, const tutti_worker_command *b)
{
    return a->slot == b->slot && a->product == b->product;
}

static void cancel_task(tutti_service *service, const tutti_worker_command *cancellation)
{
    for (job *entry = TAILQ_FIRST(&service->jobs); entry; entry = TAILQ_NEXT(entry, link))
        if (have_same_id(entry->command, cancellation)) entry->is_cancelled = true;
}

bool tutti_service_accept(tutti_service *service, tutti_worker_command *command)
{
    TUTTI_ASSERT(command->kind >= TUTTI_COMMAND_TASK);
    if (command->kind == TUTTI_COMMAND_CANCEL) cancel_task(service, command);
    if (command->kind == TUTTI_COMMAND_EVALUATE) tutti_service_stop_evaluation(service);

    bool has_parameters = service->parameters && have_same_id(service->parameters, command);
    if (command->kind == TUTTI_COMMAND_CANCEL || (command->kind == TUTTI_COMMAND_EVALUATE_SHARD && !has_parameters)) {
        free(command);
        return true;
    }

    job *entry = tutti_allocate(1, sizeof *entry);
    if (!entry) {
        free(command);
        return false;
    }

    entry->command = command;
    if (command->kind == TUTTI_COMMAND_EVALUATE) service->parameters = command;
    TAILQ_INSERT_TAIL(&service->jobs, entry, link);
    return true;
}

bool tutti_service_has_work(const tutti_service *service)
{
    return !TAILQ_EMPTY(&service->jobs);
}

/* The root hears that a task starts, so that it blames the loss of this worker on no other task. */
static tutti_response *step_task(const tutti_service *service, job *entry)
{
    if (entry->is_cancelled) return tutti_response_fail(nullptr, TUTTI_INVALID, "the task was cancelled");

    if (entry->is_announced) {
        tutti_invocation call = {.argument = get_payload(entry->command)};
        return tutti_registry_call(service->registry, entry->command->function, TUTTI_INVOCATION_RUN, &call);
    }

    entry->is_announced = true;
    tutti_response *notice = tutti_response_create(0, "");
    if (notice) notice->kind = TUTTI_RESPONSE_STARTED;
    return notice;
}

static tutti_response *load_shard(tutti_service *service, job *entry)
{
    resident_shard *shard = tutti_allocate(1, sizeof *shard);
    if (!shard) return nullptr;

    tutti_worker_command *command = entry->command;
    tutti_invocation call = {.index = command->block, .shard = get_payload(command)};
    tutti_response *response = tutti_registry_call(service->registry, command->function, TUTTI_INVOCATION_LOAD, &call);
    if (response) response->kind = TUTTI_RESPONSE_LOADED;
    if (!response || response->status) {
        free(shard);
        return response;
    }

    *shard = (resident_shard){.header = *command, .state = call.state};
    if (!tutti_registry_find(service->registry, command->function)->load) {
        shard->message = command;
        entry->command = nullptr;
    }
    TAILQ_INSERT_TAIL(&service->shards, shard, link);
    return response;
}

/* The first shard from `shard` on that `command` covers: one of this worker's own, or the one that it names. */
static resident_shard *find_shard(const tutti_service *service, resident_shard *shard,
                                  const tutti_worker_command *command)
{
    for (; shard; shard = TAILQ_NEXT(shard, link)) {
        bool is_owned = shard->header.owner == service->worker;
        bool is_covered = command->kind == TUTTI_COMMAND_EVALUATE ? is_owned : shard->header.block == command->block;
        if (is_covered && shard->header.slot == command->slot) return shard;
    }
    return nullptr;
}

/* Returns a term or a failure, or nullptr without memory. */
static tutti_response *compute_term(const tutti_service *service, const resident_shard *shard)
{
    tutti_invocation call = {.argument = get_payload(service->parameters), .index = shard->header.block};
    call.state = shard->state;
    if (shard->message) call.shard = get_payload(shard->message);

    tutti_response *term = tutti_registry_call(service->registry, shard->header.function, TUTTI_INVOCATION_RUN, &call);
    if (!term || term->status || term->is_term) return term;

    free(term);
    return tutti_response_fail(nullptr, TUTTI_INVALID, "the function did not call tutti_invocation_allocate_term");
}

/* Adds one shard to the job's total. Sets `*response` after the last shard, or on a failure. */
static bool step_evaluation(const tutti_service *service, job *entry, tutti_response **response)
{
    const resident_shard *shard = entry->next_shard;
    entry->next_shard = find_shard(service, TAILQ_NEXT(shard, link), entry->command);

    tutti_response *term = compute_term(service, shard);
    if (term && !term->status) {
        tutti_error error;
        tutti_status status = tutti_term_accumulate(&entry->total, term, &error);
        if (!status && entry->next_shard) return true;
        if (!status) {
            *response = entry->total;
            entry->total = nullptr;
            return true;
        }
        term = tutti_response_fail(nullptr, status, error.message);
    }

    if (term) term->reply.block = shard->header.block;
    *response = term;
    return term;
}

bool tutti_service_step(tutti_service *service, tutti_response **response)
{
    job *entry = TAILQ_FIRST(&service->jobs);
    tutti_worker_command header = *entry->command;
    *response = nullptr;

    if (is_evaluation(&header)) {
        if (!entry->next_shard) entry->next_shard = find_shard(service, TAILQ_FIRST(&service->shards), &header);
        if (!entry->next_shard) {
            remove_job(service, entry);
            return true;
        }
        if (!step_evaluation(service, entry, response)) return false;
        if (!*response) return true;
    } else {
        *response = header.kind == TUTTI_COMMAND_TASK ? step_task(service, entry) : load_shard(service, entry);
        if (!*response) return false;
    }

    (*response)->reply.product = -header.slot;
    (*response)->id = header.product;
    if ((*response)->kind != TUTTI_RESPONSE_STARTED) remove_job(service, entry);
    return true;
}
