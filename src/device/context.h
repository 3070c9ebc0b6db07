/* tutti's resources in one of the program's CUDA contexts. Internal to this directory. Nothing here is thread-safe. */
#pragma once

#include "device/cuda.h"
#include "device/queue.h"

extern tutti_cuda_functions tutti_cuda;

struct tutti_device {
    tutti_device *next;
    void *context;
    unsigned long long context_id; /* a reset keeps the handle, but changes this */
    void *streams[TUTTI_STREAM_KINDS];
    void **idle_events;
    size_t idle_event_count, idle_event_capacity;
    struct tutti_host_block *idle_blocks; /* pinned.c */
    struct tutti_fold_kernel *kernels;    /* fold.c */
    struct tutti_scratch_state *scratch;  /* scratch.c */
};

/* Records a `code` other than success in `fault`, unless that already holds one. Returns whether it is success. */
bool tutti_fault_check(tutti_fault *fault, const char *function, int code);

/* Calls a driver function unless `fault` is set. Returns whether the call was made and succeeded. */
#define TUTTI_CUDA_CALL(fault, name, ...)                                                                              \
    (!(fault)->function && tutti_fault_check(fault, #name, tutti_cuda.name(__VA_ARGS__)))

/* Makes the context current, and returns true. Sets `fault` instead if the program has destroyed or reset it. */
bool tutti_context_push(const tutti_device *device, tutti_fault *fault);
void tutti_context_pop(const bool *was_pushed);

/* Keeps the context current until the end of the enclosing scope. `device` may be nullptr if `fault` is set. */
#define TUTTI_IN_CONTEXT(device, fault)                                                                                \
    [[gnu::cleanup(tutti_context_pop), maybe_unused]] const bool was_pushed = tutti_context_push(device, fault)

/* The stream of that kind, which is created on first use. Needs the context to be current. */
void *tutti_context_get_stream(tutti_device *device, tutti_stream_kind kind, tutti_fault *fault);
