/* Recognising a short blocking call that has been made before with the very same arguments, so that it can
 * run from its recorded steps (engine/fast_path.h). */
#pragma once

#include "collectives/task.h"
#include "dispatch/dispatch.h"
#include "engine/fast_path.h"

/* A call's counts and displacements, for sending and for receiving. */
constexpr int TUTTI_ARGUMENT_ARRAY_COUNT = 4;
constexpr int TUTTI_MAX_ARGUMENT_ARRAY_LENGTH = 32;

typedef struct tutti_fast_path_entry {
    tutti_call call;

    /* The selection that the steps are for: */
    tutti_call_class *call_class; /* or nullptr */
    int candidate;
    uint64_t generation;
    uint64_t *pair_numbers; /* as in a task */

    tutti_dispatch_reason reason;
    double bytes, lower_bound_seconds, predicted_seconds;
    bool is_recorded; /* this happens once the call has come twice, and leaves no steps if they are not eligible */
    tutti_fast_path path;

    tutti_choice choice;
    int arrays[TUTTI_ARGUMENT_ARRAY_COUNT][TUTTI_MAX_ARGUMENT_ARRAY_LENGTH];
    bool has_array[TUTTI_ARGUMENT_ARRAY_COUNT];
} tutti_fast_path_entry;

static inline tutti_fast_path_entry **tutti_fast_path_cache_get_slot(tutti_comm_state *comm, const tutti_call *call)
{
    uint64_t key = (uintptr_t)call->send.buffer + 3 * (uintptr_t)call->receive.buffer + call->receive.count +
                   ((uint64_t)call->root * TUTTI_COLLECTIVE_COUNT + call->collective);
    return &comm->fast_path_entries[((tutti_hash_fibonacci(key) >> 32) + call->is_body) % TUTTI_FAST_PATH_ENTRY_COUNT];
}

static inline bool tutti_buffer_arguments_equal(const tutti_buffer_arguments *a, const tutti_buffer_arguments *b)
{
    return a->buffer == b->buffer && a->count == b->count && a->type == b->type;
}

bool tutti_fast_path_entry_has_arrays(const tutti_fast_path_entry *entry, const tutti_call *call, int rank_count);

static inline bool tutti_fast_path_entry_has_call(const tutti_fast_path_entry *entry, const tutti_call *call,
                                                  int rank_count)
{
    const tutti_call *cached = &entry->call;
    if (cached->collective != call->collective || call->form != TUTTI_BLOCKING) return false;
    if (cached->root != call->root || cached->op != call->op || cached->is_body != call->is_body) return false;
    if (!tutti_buffer_arguments_equal(&cached->send, &call->send)) return false;
    if (!tutti_buffer_arguments_equal(&cached->receive, &call->receive)) return false;
    return !tutti_collectives[call->collective].has_variable_blocks ||
           tutti_fast_path_entry_has_arrays(entry, call, rank_count);
}

/* Returns the entry whose steps are what a selection for `call` would give, and sets `*phase`; or returns nullptr. */
static inline const tutti_fast_path_entry *tutti_fast_path_cache_find(tutti_comm_state *comm, const tutti_call *call,
                                                                      tutti_trial_phase *phase)
{
    const tutti_fast_path_entry *entry = *tutti_fast_path_cache_get_slot(comm, call);
    if (!entry || entry->path.step_count == 0) return nullptr;
    if (!tutti_fast_path_entry_has_call(entry, call, comm->group->layout.rank_count)) return nullptr;

    *phase = TUTTI_UNTIMED_PHASE;
    const tutti_call_class *call_class = entry->call_class;
    if (!call_class) return entry;
    if (entry->generation != comm->selection.generation || tutti_call_class_is_sync_due(call_class)) return nullptr;

    *phase = tutti_call_class_get_phase(call_class);
    return tutti_call_class_get_candidate(call_class, *phase) == entry->candidate ? entry : nullptr;
}

/* For a blocking call that tutti handles. If it is eligible and has come before, its task will record the steps. */
void tutti_fast_path_cache_add(tutti_task *task, const tutti_call *call, const tutti_selection *selection,
                               const tutti_dispatch_result *result);
