/* The loops that combine two arrays, for each instruction set. All instruction sets give the same bits. */
#pragma once

#include "util/base.h"

/* out = left (op) right. `out` may equal `left` or `right`, and no array needs to be aligned. */
typedef void tutti_kernel(void *out, const void *left, const void *right, size_t bytes);

/* The indices of the kernel tables. The last index selects an element width of 1, 2, 4 or 8 bytes. */
constexpr int TUTTI_WIDTH_COUNT = 4;
enum { TUTTI_KERNEL_MAX, TUTTI_KERNEL_MIN, TUTTI_EXTREME_COUNT };
enum { TUTTI_KERNEL_AND, TUTTI_KERNEL_OR, TUTTI_KERNEL_XOR, TUTTI_CONNECTIVE_COUNT };

/* An entry is nullptr if no type has that width. */
typedef struct {
    tutti_kernel *sum[TUTTI_WIDTH_COUNT];
    tutti_kernel *product[TUTTI_WIDTH_COUNT];
    tutti_kernel *signed_extreme[TUTTI_EXTREME_COUNT][TUTTI_WIDTH_COUNT];
    tutti_kernel *unsigned_extreme[TUTTI_EXTREME_COUNT][TUTTI_WIDTH_COUNT];
    tutti_kernel *real_sum[TUTTI_WIDTH_COUNT];
    tutti_kernel *real_extreme[TUTTI_EXTREME_COUNT][TUTTI_WIDTH_COUNT];
    tutti_kernel *bitwise[TUTTI_CONNECTIVE_COUNT];
    tutti_kernel *c_logical[TUTTI_CONNECTIVE_COUNT][TUTTI_WIDTH_COUNT]; /* these give 0 or 1 */
    tutti_kernel *logical[TUTTI_CONNECTIVE_COUNT][TUTTI_WIDTH_COUNT];   /* these give false or one of the operands */
} tutti_kernel_set;

typedef enum { TUTTI_PORTABLE, TUTTI_AVX2, TUTTI_AVX512, TUTTI_INSTRUCTION_SET_COUNT } tutti_instruction_set;

/* Returns the widest instruction set that this processor supports. It supports the earlier ones too. */
tutti_instruction_set tutti_instruction_set_detect(void);

const tutti_kernel_set *tutti_kernel_set_get(tutti_instruction_set instructions);

/* MPI_MAXLOC and MPI_MINLOC on packed pairs, by the value's width. A NaN wins, and among equal values the lowest index.
 */
extern tutti_kernel *const tutti_integer_and_index_kernels[TUTTI_EXTREME_COUNT][TUTTI_WIDTH_COUNT];
extern tutti_kernel *const tutti_real_and_index_kernels[TUTTI_EXTREME_COUNT][TUTTI_WIDTH_COUNT];
extern tutti_kernel *const tutti_two_reals_kernels[TUTTI_EXTREME_COUNT][TUTTI_WIDTH_COUNT];

/* An attribute that lets the compiler use an instruction set in one function. */
#define TUTTI_TARGET_portable
#ifdef __x86_64__
#define TUTTI_TARGET_avx2 [[gnu::target("avx2")]]
#define TUTTI_TARGET_avx512 [[gnu::target("avx512f,avx512bw,avx512dq,avx512vl,avx512cd")]]
#else
#define TUTTI_TARGET_avx2
#define TUTTI_TARGET_avx512
#endif
