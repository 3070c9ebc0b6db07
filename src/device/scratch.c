/* Exporting and importing scratch buffers through CUDA IPC. */
#include "device/scratch.h"

#include "device/context.h"
#include "util/assertion.h"

#include <stdlib.h>
#include <string.h>
#include <sys/random.h>

static_assert(sizeof(tutti_cuda_ipc_handle) == sizeof((tutti_scratch_export){}.handle));

typedef struct mapping {
    struct mapping *next;
    uint64_t token;
    void *address; /* nullptr if the driver refused */
} mapping;

typedef struct tutti_scratch_state {
    void *address; /* nullptr if allocation or export failed, which is not retried */
    tutti_scratch_export exported;
    bool is_reserved;
    mapping *imports;
} scratch_state;

static void allocate_scratch(tutti_device *device, scratch_state *state)
{
    uint64_t *token = &state->exported.token;
    if (getrandom(token, sizeof *token, GRND_NONBLOCK) != sizeof *token) return;

    tutti_fault fault = {};
    TUTTI_IN_CONTEXT(device, &fault);
    void *address;
    if (!TUTTI_CUDA_CALL(&fault, cuMemAlloc, &address, TUTTI_SCRATCH_BYTES)) return;

    tutti_cuda_ipc_handle handle;
    if (!TUTTI_CUDA_CALL(&fault, cuIpcGetMemHandle, &handle, address)) {
        tutti_cuda.cuMemFree(address);
        return;
    }
    memcpy(state->exported.handle, &handle, sizeof handle);
    state->address = address;
}

char *tutti_scratch_acquire(tutti_device *device, tutti_scratch_export *exported)
{
    if (!device->scratch) {
        device->scratch = tutti_allocate(1, sizeof(scratch_state));
        if (!device->scratch) return nullptr;
        allocate_scratch(device, device->scratch);
    }

    scratch_state *state = device->scratch;
    if (!state->address || state->is_reserved) return nullptr;
    state->is_reserved = true;
    *exported = state->exported;
    return state->address;
}

void tutti_scratch_release(tutti_device *device)
{
    TUTTI_ASSERT(device->scratch->is_reserved);
    device->scratch->is_reserved = false;
}

static void *open_handle(tutti_device *device, const tutti_scratch_export *exported)
{
    tutti_cuda_ipc_handle handle;
    memcpy(&handle, exported->handle, sizeof handle);

    tutti_fault fault = {};
    TUTTI_IN_CONTEXT(device, &fault);
    void *address;
    bool is_open = TUTTI_CUDA_CALL(&fault, cuIpcOpenMemHandle, &address, handle, TUTTI_CUDA_IPC_LAZY_PEER_ACCESS);
    return is_open ? address : nullptr;
}

char *tutti_scratch_import(tutti_device *device, const tutti_scratch_export *exported)
{
    scratch_state *state = device->scratch;
    for (const mapping *cached = state->imports; cached; cached = cached->next)
        if (cached->token == exported->token) return cached->address;

    mapping *added = malloc(sizeof *added);
    if (!added) return nullptr;
    *added = (mapping){state->imports, exported->token, open_handle(device, exported)};
    state->imports = added;
    return added->address;
}
