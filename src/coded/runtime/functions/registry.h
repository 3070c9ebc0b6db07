/* The functions that a rank has registered, and calling one. */
#pragma once

#include "coded/runtime/functions/response.h"

typedef struct {
    char name[TUTTI_MAX_FUNCTION_NAME + 1];
    tutti_function function;
} tutti_registry_entry;

typedef struct {
    tutti_registry_entry *entries;
    size_t count, capacity;
} tutti_registry;

/* Copies `name` to a field of TUTTI_MAX_FUNCTION_NAME + 1 characters, unless it is too long. */
[[nodiscard]] tutti_status tutti_function_copy_name(char *destination, const char *name, tutti_error *error);

[[nodiscard]] tutti_status tutti_registry_add(tutti_registry *registry, const char *name,
                                              const tutti_function *function, tutti_error *error);

/* Returns nullptr if there is none. */
const tutti_function *tutti_registry_find(const tutti_registry *registry, const char *name);

typedef enum { TUTTI_INVOCATION_RUN, TUTTI_INVOCATION_LOAD } tutti_invocation_kind;

/* Calls the function, which may set call->state. Returns its result or its failure, or nullptr without memory. */
tutti_response *tutti_registry_call(const tutti_registry *registry, const char *name, tutti_invocation_kind kind,
                                    tutti_invocation *call);

/* Makes a copy of the data of `failure` the details of the call in progress, and returns its status and message. */
[[nodiscard]] tutti_status tutti_invocation_forward_failure(tutti_invocation *call, const tutti_response *failure,
                                                            tutti_error *error);
