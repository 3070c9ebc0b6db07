/* Finding and entering the program's contexts. Nothing is released at exit, when the driver may already be gone. */
#include "device/context.h"

static tutti_device *devices;

/* A reset keeps the handle of a context. It unpins the host blocks, which the new context can then pin again. */
static void inherit_idle_blocks(tutti_device *successor)
{
    for (tutti_device *device = successor->next; device; device = device->next) {
        if (device->context != successor->context) continue;
        successor->idle_blocks = device->idle_blocks;
        device->idle_blocks = nullptr;
        return;
    }
}

tutti_device *tutti_device_get(tutti_location location, tutti_fault *fault)
{
    unsigned long long context_id;
    if (!location.context) tutti_fault_check(fault, "cuCtxGetCurrent", TUTTI_CUDA_INVALID_CONTEXT);
    if (!TUTTI_CUDA_CALL(fault, cuCtxGetId, location.context, &context_id)) return nullptr;

    for (tutti_device *device = devices; device; device = device->next)
        if (device->context_id == context_id) return device;

    tutti_device *device = tutti_allocate(1, sizeof *device);
    if (!device) {
        tutti_fault_check(fault, "malloc", TUTTI_CUDA_OUT_OF_MEMORY);
        return nullptr;
    }
    *device = (tutti_device){.next = devices, .context = location.context, .context_id = context_id};
    device->streams[TUTTI_STREAM_DEFAULT] = TUTTI_CUDA_LEGACY_STREAM;
    inherit_idle_blocks(device);
    devices = device;
    return device;
}

/* The driver does not validate the handles of streams and events, so those of a reset context must not reach it. */
bool tutti_context_push(const tutti_device *device, tutti_fault *fault)
{
    unsigned long long context_id;
    if (!TUTTI_CUDA_CALL(fault, cuCtxGetId, device->context, &context_id)) return false;
    if (context_id != device->context_id) tutti_fault_check(fault, "cuCtxGetId", TUTTI_CUDA_CONTEXT_IS_DESTROYED);
    return TUTTI_CUDA_CALL(fault, cuCtxPushCurrent, device->context);
}

void tutti_context_pop(const bool *was_pushed)
{
    void *context;
    if (*was_pushed) tutti_cuda.cuCtxPopCurrent(&context);
}

void *tutti_context_get_stream(tutti_device *device, tutti_stream_kind kind, tutti_fault *fault)
{
    void *stream = device->streams[kind];
    if (!stream && TUTTI_CUDA_CALL(fault, cuStreamCreate, &stream, TUTTI_CUDA_STREAM_NON_BLOCKING))
        device->streams[kind] = stream;
    return stream;
}
