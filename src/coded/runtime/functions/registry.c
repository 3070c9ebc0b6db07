/* Looking functions up by name, and the memory for their results. */
#include "coded/runtime/functions/registry.h"

#include <stdckdint.h>
#include <string.h>

/* A function gets a pointer to the first member. */
typedef struct {
    tutti_invocation call;
    tutti_response *result;
} call_frame;

tutti_status tutti_function_copy_name(char *destination, const char *name, tutti_error *error)
{
    if (!name || !*name || strlen(name) > TUTTI_MAX_FUNCTION_NAME)
        return tutti_fail(error, TUTTI_INVALID, "the name of a function has 1 to %d characters, which '%.60s' has not",
                          TUTTI_MAX_FUNCTION_NAME, name ? name : "");

    memcpy(destination, name, strlen(name) + 1);
    return TUTTI_OK;
}

const tutti_function *tutti_registry_find(const tutti_registry *registry, const char *name)
{
    for (size_t i = 0; i < registry->count; i++)
        if (strcmp(registry->entries[i].name, name) == 0) return &registry->entries[i].function;
    return nullptr;
}

tutti_status tutti_registry_add(tutti_registry *registry, const char *name, const tutti_function *function,
                                tutti_error *error)
{
    tutti_registry_entry entry;
    tutti_status status = tutti_function_copy_name(entry.name, name, error);
    if (status) return status;
    if (!function || !function->run) return tutti_fail(error, TUTTI_INVALID, "the function '%s' has no `run`", name);
    if (tutti_registry_find(registry, name))
        return tutti_fail(error, TUTTI_INVALID, "the function '%s' is already registered", name);
    if (!tutti_reserve(&registry->entries, &registry->capacity, registry->count + 1, sizeof entry))
        return tutti_fail_memory(error);

    entry.function = *function;
    registry->entries[registry->count] = entry;
    registry->count++;
    return TUTTI_OK;
}

static tutti_response *replace_result(tutti_invocation *call, size_t bytes, const char *text)
{
    call_frame *frame = (call_frame *)call;
    free(frame->result);
    frame->result = tutti_response_create(bytes, text);
    return frame->result;
}

void *tutti_invocation_allocate(tutti_invocation *call, size_t bytes)
{
    tutti_response *result = replace_result(call, bytes, "");
    return result ? tutti_response_get_data(result) : nullptr;
}

void *tutti_invocation_allocate_term(tutti_invocation *call, size_t real_count, size_t integer_count,
                                     const char *layout)
{
    size_t bytes;
    if (ckd_add(&bytes, real_count, integer_count) || ckd_mul(&bytes, bytes, sizeof(double))) return nullptr;
    tutti_response *result = replace_result(call, bytes, layout ? layout : "");
    if (!result) return nullptr;

    result->is_term = true;
    result->real_count = real_count;
    result->integer_count = integer_count;
    result->shard_count = 1;
    return tutti_response_get_data(result);
}

void *tutti_invocation_allocate_block(tutti_invocation *call, tutti_element element, size_t row_count,
                                      size_t column_count)
{
    size_t bytes;
    if (ckd_mul(&bytes, row_count, column_count) || ckd_mul(&bytes, bytes, tutti_element_get_bytes(element)))
        return nullptr;
    tutti_response *result = replace_result(call, bytes, "");
    if (!result) return nullptr;

    result->is_block = true;
    result->block = (tutti_matrix){element, row_count, column_count, nullptr};
    return tutti_response_get_data(result);
}

tutti_status tutti_invocation_forward_failure(tutti_invocation *call, const tutti_response *failure, tutti_error *error)
{
    void *details = tutti_invocation_allocate(call, failure->data_bytes);
    if (details) memcpy(details, tutti_response_get_data(failure), failure->data_bytes);
    return tutti_fail(error, failure->status, "%s", tutti_response_get_text(failure));
}

tutti_response *tutti_registry_call(const tutti_registry *registry, const char *name, tutti_invocation_kind kind,
                                    tutti_invocation *call)
{
    const tutti_function *function = tutti_registry_find(registry, name);
    call_frame frame = {.call = *call};
    tutti_error error = {"the function failed without a message"};
    tutti_status status = TUTTI_OK;
    double start = tutti_now();

    if (!function)
        status = tutti_fail(&error, TUTTI_INVALID,
                            "the function '%s' is not registered; call tutti_team_register on every rank", name);
    else if (kind == TUTTI_INVOCATION_RUN)
        status = function->run(function->context, &frame.call, &error);
    else if (function->load)
        status = function->load(function->context, &frame.call, &error);
    call->state = frame.call.state;

    tutti_response *response = frame.result;
    if (status)
        response = tutti_response_fail(response, status, error.message);
    else if (!response)
        response = tutti_response_create(0, "");

    if (!response) return nullptr;
    response->seconds = tutti_now() - start;
    response->reply.block = (long)call->index;
    return response;
}
