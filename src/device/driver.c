/* Loading libcuda at run time, and its pointer queries. */
#include "device/driver.h"

#include "device/context.h"

#include <dlfcn.h>
#include <stdatomic.h>

tutti_cuda_functions tutti_cuda;

/* RTLD_NOLOAD would miss a program that loads the driver after MPI_Init, as Python does. */
tutti_driver_status tutti_driver_load(void)
{
    void *library = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_LOCAL);
    if (!library) return TUTTI_DRIVER_ABSENT;

    bool is_complete = true;
#define RESOLVE(name, suffix, parameters)                                                                              \
    tutti_cuda.name = (typeof(tutti_cuda.name))dlsym(library, #name #suffix);                                          \
    is_complete &= tutti_cuda.name != nullptr;
    TUTTI_CUDA_FUNCTIONS(RESOLVE)
    return is_complete ? TUTTI_DRIVER_LOADED : TUTTI_DRIVER_TOO_OLD;
}

bool tutti_driver_is_initialized(void)
{
    static atomic_bool is_initialized;
    if (atomic_load_explicit(&is_initialized, memory_order_relaxed)) return true;

    void *context;
    if (tutti_cuda.cuCtxGetCurrent(&context) != TUTTI_CUDA_SUCCESS) return false;
    atomic_store_explicit(&is_initialized, true, memory_order_relaxed);
    return true;
}

/* Retaining an inactive primary context would create it. The program's own reference keeps an active one alive. */
static void *find_active_context(int ordinal)
{
    int device;
    unsigned flags;
    int is_active = false;
    void *context = nullptr;
    tutti_fault fault = {};
    bool has_state = TUTTI_CUDA_CALL(&fault, cuDeviceGet, &device, ordinal) &&
                     TUTTI_CUDA_CALL(&fault, cuDevicePrimaryCtxGetState, device, &flags, &is_active);
    if (has_state && is_active && TUTTI_CUDA_CALL(&fault, cuDevicePrimaryCtxRetain, &context, device))
        tutti_cuda.cuDevicePrimaryCtxRelease(device);

    if (!context) tutti_cuda.cuCtxGetCurrent(&context);
    return context;
}

tutti_location tutti_driver_locate(const void *address)
{
    static const int attributes[] = {TUTTI_CUDA_ATTRIBUTE_MEMORY_TYPE, TUTTI_CUDA_ATTRIBUTE_CONTEXT,
                                     TUTTI_CUDA_ATTRIBUTE_IS_MANAGED, TUTTI_CUDA_ATTRIBUTE_DEVICE_ORDINAL};
    unsigned memory_type = 0;
    void *context = nullptr;
    unsigned is_managed = false;
    int ordinal = 0;
    void *values[] = {&memory_type, &context, &is_managed, &ordinal};
    int code = tutti_cuda.cuPointerGetAttributes(TUTTI_COUNT(attributes), attributes, values, address);
    if (code != TUTTI_CUDA_SUCCESS || !memory_type) return (tutti_location){};

    /* Memory from a pool or from cuMemMap has no context. It may report the type HOST without a CPU mapping. */
    bool is_pinned = memory_type == TUTTI_CUDA_MEMORY_HOST && context && !is_managed;
    if (is_pinned) return (tutti_location){};
    return (tutti_location){true, context ? context : find_active_context(ordinal)};
}

bool tutti_fault_check(tutti_fault *fault, const char *function, int code)
{
    if (code != TUTTI_CUDA_SUCCESS && !fault->function) *fault = (tutti_fault){function, code};
    return code == TUTTI_CUDA_SUCCESS;
}

const char *tutti_fault_get_message(const tutti_fault *fault)
{
    const char *message = nullptr;
    tutti_cuda.cuGetErrorString(fault->code, &message);
    return message ? message : "unknown error";
}
