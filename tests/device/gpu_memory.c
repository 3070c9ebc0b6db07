/* The driver is loaded at run time, so that one program runs on a real GPU and on the mock. */
#include "device/gpu_memory.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

static void *library;
static void *context;
static int device;

static void require_success(const char *function, int code)
{
    if (!code) return;
    fprintf(stderr, "%s failed with code %d\n", function, code);
    abort();
}

#define CALL(function, parameters, ...) /* NOLINTNEXTLINE(bugprone-macro-parentheses) */                               \
    require_success(#function, ((int(*) parameters)dlsym(library, #function))(__VA_ARGS__))

static void initialize_driver(void)
{
    library = dlopen("libcuda.so.1", RTLD_NOW);
    require_success("dlopen of libcuda.so.1", !library);
    CALL(cuInit, (unsigned), 0);
    CALL(cuDeviceGet, (int *, int), &device, 0);
    CALL(cuDevicePrimaryCtxRetain, (void **, int), &context, device);
}

static void push_context(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, initialize_driver);
    CALL(cuCtxPushCurrent_v2, (void *), context);
}

static void pop_context(void)
{
    void *popped;
    CALL(cuCtxPopCurrent_v2, (void **), &popped);
}

void *gpu_allocate(memory_kind kind, size_t bytes)
{
    constexpr unsigned ATTACH_GLOBAL = 1;
    if (kind == MEMORY_PAGEABLE) return malloc(bytes);

    void *address = nullptr;
    push_context();
    if (kind == MEMORY_PINNED) CALL(cuMemAllocHost_v2, (void **, size_t), &address, bytes);
    if (kind == MEMORY_DEVICE) CALL(cuMemAlloc_v2, (void **, size_t), &address, bytes);
    if (kind == MEMORY_MANAGED) CALL(cuMemAllocManaged, (void **, size_t, unsigned), &address, bytes, ATTACH_GLOBAL);
    if (kind == MEMORY_POOLED) CALL(cuMemAllocAsync, (void **, size_t, void *), &address, bytes, nullptr);
    pop_context();
    return address;
}

void gpu_free(memory_kind kind, void *address)
{
    if (kind == MEMORY_PAGEABLE) {
        free(address);
        return;
    }

    push_context();
    CALL(cuStreamSynchronize, (void *), nullptr);
    if (kind == MEMORY_PINNED)
        CALL(cuMemFreeHost, (void *), address);
    else
        CALL(cuMemFree_v2, (void *), address);
    pop_context();
}

void gpu_pin(void *address, size_t bytes)
{
    push_context();
    CALL(cuMemHostRegister_v2, (void *, size_t, unsigned), address, bytes, 0);
    pop_context();
}

void gpu_start_copy(void *destination, const void *source, size_t bytes)
{
    push_context();
    CALL(cuMemcpyAsync, (void *, const void *, size_t, void *), destination, source, bytes, nullptr);
    pop_context();
}

void gpu_copy(void *destination, const void *source, size_t bytes)
{
    gpu_start_copy(destination, source, bytes);
    push_context();
    CALL(cuStreamSynchronize, (void *), nullptr);
    pop_context();
}

void gpu_reset(void)
{
    CALL(cuDevicePrimaryCtxReset_v2, (int), device);
    CALL(cuDevicePrimaryCtxRetain, (void **, int), &context, device);
}
