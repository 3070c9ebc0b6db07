/* GPU memory through the library's table of CUDA driver functions, and three more that only a program needs. */
#include "mpi/bench_device.h"

#include "comm/context.h"
#include "device/context.h"

#include <dlfcn.h>

static int (*synchronize_stream)(void *stream);

tutti_status tutti_bench_device_open(tutti_error *error)
{
    const tutti_context *world = tutti_context_get();
    if (!world->gpu.classifies)
        return tutti_fail(error, TUTTI_INVALID, "--device needs a CUDA 12 driver, and TUTTI_DEVICE_MEMORY=detect");

    void *library = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD);
    int (*initialize)(unsigned) = (int (*)(unsigned))dlsym(library, "cuInit");
    int (*count_devices)(int *) = (int (*)(int *))dlsym(library, "cuDeviceGetCount");
    synchronize_stream = (int (*)(void *))dlsym(library, "cuStreamSynchronize");

    tutti_fault fault = {};
    int device_count, device;
    void *context;
    bool is_open = tutti_fault_check(&fault, "cuInit", initialize(0)) &&
                   tutti_fault_check(&fault, "cuDeviceGetCount", count_devices(&device_count)) &&
                   TUTTI_CUDA_CALL(&fault, cuDeviceGet, &device, world->rank % MAX(device_count, 1)) &&
                   TUTTI_CUDA_CALL(&fault, cuDevicePrimaryCtxRetain, &context, device) &&
                   TUTTI_CUDA_CALL(&fault, cuCtxPushCurrent, context);
    if (is_open) return TUTTI_OK;
    return tutti_fail(error, TUTTI_INVALID, "--device: %s failed: %s", fault.function, tutti_fault_get_message(&fault));
}

void *tutti_bench_device_allocate(size_t bytes)
{
    void *address;
    return tutti_cuda.cuMemAlloc(&address, MAX(bytes, 1)) == TUTTI_CUDA_SUCCESS ? address : nullptr;
}

void tutti_bench_device_free(void *address)
{
    if (address) tutti_cuda.cuMemFree(address);
}

bool tutti_bench_device_copy(void *destination, const void *source, size_t bytes)
{
    if (!bytes) return true;
    return tutti_cuda.cuMemcpyAsync(destination, source, bytes, nullptr) == TUTTI_CUDA_SUCCESS &&
           synchronize_stream(nullptr) == TUTTI_CUDA_SUCCESS;
}
