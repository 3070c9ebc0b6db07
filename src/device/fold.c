/* Compiling, caching and launching the reduction kernels. */
#include "device/fold.h"

#include "device/context.h"

#include <stdlib.h>

constexpr unsigned BLOCK_THREADS = 256;
constexpr size_t MAX_BLOCKS = 4096;

struct tutti_fold_kernel {
    tutti_fold_kernel *next;
    tutti_fold_spec fold;
    void *function; /* nullptr if compilation failed */
};

static void *compile_kernel(tutti_device *device, tutti_fold_spec fold)
{
    char name[TUTTI_FOLD_NAME_BYTES];
    char *ptx = tutti_fold_generate_ptx(fold, name);
    if (!ptx) return nullptr;

    tutti_fault fault = {};
    TUTTI_IN_CONTEXT(device, &fault);
    void *module, *function;
    bool is_compiled = TUTTI_CUDA_CALL(&fault, cuModuleLoadData, &module, ptx) &&
                       TUTTI_CUDA_CALL(&fault, cuModuleGetFunction, &function, module, name);
    free(ptx);
    return is_compiled ? function : nullptr;
}

static bool is_same_fold(tutti_fold_spec left, tutti_fold_spec right)
{
    return left.combiner == right.combiner && left.type == right.type && left.source_count == right.source_count;
}

const tutti_fold_kernel *tutti_fold_load(tutti_device *device, tutti_fold_spec fold)
{
    tutti_fold_kernel *kernel = device->kernels;
    while (kernel && !is_same_fold(kernel->fold, fold)) kernel = kernel->next;
    if (!kernel) {
        kernel = malloc(sizeof *kernel);
        if (!kernel) return nullptr;
        *kernel = (tutti_fold_kernel){device->kernels, fold, compile_kernel(device, fold)};
        device->kernels = kernel;
    }
    return kernel->function ? kernel : nullptr;
}

void tutti_fold_launch(tutti_queue *queue, const tutti_fold_kernel *kernel, char *destination, char *const *sources,
                       size_t bytes)
{
    TUTTI_IN_CONTEXT(queue->device, queue->fault);
    if (!was_pushed || !bytes) return;

    void *parameters[2 + TUTTI_MAX_FOLD_SOURCES] = {&destination, &bytes};
    for (int i = 0; i < kernel->fold.source_count; i++) parameters[2 + i] = (void *)&sources[i];

    size_t element_count = bytes / tutti_fold_get_element_bytes(kernel->fold.type);
    unsigned block_count = (unsigned)MIN(howmany(element_count, BLOCK_THREADS), MAX_BLOCKS);
    void *stream = tutti_context_get_stream(queue->device, queue->stream, queue->fault);
    (void)TUTTI_CUDA_CALL(queue->fault, cuLaunchKernel, kernel->function, block_count, 1, 1, BLOCK_THREADS, 1, 1, 0,
                          stream, parameters, nullptr);
}
