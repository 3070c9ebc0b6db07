/* Reduction kernels on the device. They combine their sources over the binary tree of algorithms/fixed_order.h, and
 * give the same bits as the kernels in reduction/kernels.c. Not thread-safe. */
#pragma once

#include "device/queue.h"

constexpr int TUTTI_MAX_FOLD_SOURCES = 16;

typedef enum { TUTTI_FOLD_SUM, TUTTI_FOLD_MAX, TUTTI_FOLD_MIN, TUTTI_FOLD_OPERATORS } tutti_fold_operator;

typedef enum {
    TUTTI_FOLD_INT32,
    TUTTI_FOLD_INT64,
    TUTTI_FOLD_UINT32,
    TUTTI_FOLD_UINT64,
    TUTTI_FOLD_FLOAT16,
    TUTTI_FOLD_BFLOAT16,
    TUTTI_FOLD_FLOAT32,
    TUTTI_FOLD_FLOAT64,
    TUTTI_FOLD_TYPES,
} tutti_fold_type;

typedef struct {
    tutti_fold_operator combiner;
    tutti_fold_type type;
    int source_count;
} tutti_fold_spec;

size_t tutti_fold_get_element_bytes(tutti_fold_type type);

/* The kernel's name, such as "sum_float32", and its PTX text, for free(). nullptr if memory runs out. */
constexpr size_t TUTTI_FOLD_NAME_BYTES = 32;
[[nodiscard]] char *tutti_fold_generate_ptx(tutti_fold_spec fold, char name[TUTTI_FOLD_NAME_BYTES]);

typedef struct tutti_fold_kernel tutti_fold_kernel;

/* Compiles the kernel on first use. nullptr if the driver cannot, for example because it has no JIT compiler. */
const tutti_fold_kernel *tutti_fold_load(tutti_device *device, tutti_fold_spec fold);

/* Queues `destination` = the fold of `sources`. All are aligned to an element; `destination` may be one of `sources`.
 */
void tutti_fold_launch(tutti_queue *queue, const tutti_fold_kernel *kernel, char *destination, char *const *sources,
                       size_t bytes);
