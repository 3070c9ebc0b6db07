/* The subset of the CUDA driver API that tutti uses, declared here so that the build needs no toolkit.
 * Handles are opaque pointers, and so are device addresses, which have the same representation on 64-bit machines. */
#pragma once

#include <stddef.h>
#include <stdint.h>

static_assert(sizeof(void *) == sizeof(uint64_t), "CUdeviceptr is passed as a pointer");

enum {
    TUTTI_CUDA_SUCCESS = 0,
    TUTTI_CUDA_INVALID_VALUE = 1,
    TUTTI_CUDA_OUT_OF_MEMORY = 2,
    TUTTI_CUDA_NOT_INITIALIZED = 3,
    TUTTI_CUDA_INVALID_CONTEXT = 201,
    TUTTI_CUDA_NOT_READY = 600,
    TUTTI_CUDA_CONTEXT_IS_DESTROYED = 709,
};

enum {
    TUTTI_CUDA_ATTRIBUTE_CONTEXT = 1,
    TUTTI_CUDA_ATTRIBUTE_MEMORY_TYPE = 2,
    TUTTI_CUDA_ATTRIBUTE_IS_MANAGED = 8,
    TUTTI_CUDA_ATTRIBUTE_DEVICE_ORDINAL = 9,
};

enum { TUTTI_CUDA_MEMORY_HOST = 1, TUTTI_CUDA_MEMORY_DEVICE = 2, TUTTI_CUDA_MEMORY_UNIFIED = 4 };

constexpr unsigned TUTTI_CUDA_STREAM_NON_BLOCKING = 1;
constexpr unsigned TUTTI_CUDA_EVENT_DISABLE_TIMING = 2;
constexpr unsigned TUTTI_CUDA_REGISTER_PORTABLE = 1;
constexpr unsigned TUTTI_CUDA_IPC_LAZY_PEER_ACCESS = 1;
#define TUTTI_CUDA_LEGACY_STREAM ((void *)1)

/* CUDA_MEMCPY2D. */
typedef struct {
    size_t x_bytes, y;
    int memory_type;
    const void *host, *address, *array;
    size_t pitch;
} tutti_cuda_rectangle;

typedef struct {
    tutti_cuda_rectangle source, destination;
    size_t row_bytes, row_count;
} tutti_cuda_copy_2d;

typedef struct {
    char bytes[64];
} tutti_cuda_ipc_handle;

/* X(name, suffix of the symbol, parameters). Every function returns a CUresult. */
// clang-format off
#define TUTTI_CUDA_FUNCTIONS(X) \
    X(cuGetErrorString, , (int code, const char **message)) \
    X(cuPointerGetAttributes, , (unsigned count, const int *attributes, void **values, const void *address)) \
    X(cuDeviceGet, , (int *device, int ordinal)) \
    X(cuDevicePrimaryCtxGetState, , (int device, unsigned *flags, int *active)) \
    X(cuDevicePrimaryCtxRetain, , (void **context, int device)) \
    X(cuDevicePrimaryCtxRelease, _v2, (int device)) \
    X(cuCtxGetCurrent, , (void **context)) \
    X(cuCtxGetId, , (void *context, unsigned long long *id)) \
    X(cuCtxPushCurrent, _v2, (void *context)) \
    X(cuCtxPopCurrent, _v2, (void **context)) \
    X(cuStreamCreate, , (void **stream, unsigned flags)) \
    X(cuStreamQuery, , (void *stream)) \
    X(cuEventCreate, , (void **event, unsigned flags)) \
    X(cuEventRecord, , (void *event, void *stream)) \
    X(cuEventQuery, , (void *event)) \
    X(cuMemcpyAsync, , (void *destination, const void *source, size_t bytes, void *stream)) \
    X(cuMemcpy2DAsync, _v2, (const tutti_cuda_copy_2d *copy, void *stream)) \
    X(cuMemHostRegister, _v2, (void *address, size_t bytes, unsigned flags)) \
    X(cuMemAlloc, _v2, (void **address, size_t bytes)) \
    X(cuMemFree, _v2, (void *address)) \
    X(cuIpcGetMemHandle, , (tutti_cuda_ipc_handle *handle, void *address)) \
    X(cuIpcOpenMemHandle, _v2, (void **address, tutti_cuda_ipc_handle handle, unsigned flags)) \
    X(cuModuleLoadData, , (void **module, const void *image)) \
    X(cuModuleGetFunction, , (void **function, void *module, const char *name)) \
    X(cuLaunchKernel, , (void *function, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x, \
                         unsigned block_y, unsigned block_z, unsigned shared_bytes, void *stream, void **parameters, \
                         void **extra))
// clang-format on

#define TUTTI_CUDA_MEMBER(name, suffix, parameters) int(*name) parameters; // NOLINT(bugprone-macro-parentheses)
typedef struct {
    TUTTI_CUDA_FUNCTIONS(TUTTI_CUDA_MEMBER)
} tutti_cuda_functions;
