/* Generating the PTX text of a reduction kernel: kernel(destination, bytes, source0, source1, ...).
 * The text uses an old ISA version, which every supported driver compiles. The registers %v0, %v1, ... hold the raw
 * bits of one element of each source; 16-bit elements are zero-extended to 32 bits. */
#include "device/fold.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

typedef struct {
    const char *name;
    int bits;
    char integer_kind; /* 's' or 'u'; zero for a floating-point type */
    int fraction_bits;
} element_type;

static const element_type element_types[TUTTI_FOLD_TYPES] = {
    [TUTTI_FOLD_INT32] = {"int32", 32, 's', 0},    [TUTTI_FOLD_INT64] = {"int64", 64, 's', 0},
    [TUTTI_FOLD_UINT32] = {"uint32", 32, 'u', 0},  [TUTTI_FOLD_UINT64] = {"uint64", 64, 'u', 0},
    [TUTTI_FOLD_FLOAT16] = {"float16", 16, 0, 10}, [TUTTI_FOLD_BFLOAT16] = {"bfloat16", 16, 0, 7},
    [TUTTI_FOLD_FLOAT32] = {"float32", 32, 0, 23}, [TUTTI_FOLD_FLOAT64] = {"float64", 64, 0, 52},
};

static const char *const operator_names[TUTTI_FOLD_OPERATORS] = {"sum", "max", "min"};

typedef struct {
    FILE *text;
    tutti_fold_spec fold;
    const element_type *type;
    int width; /* of a register, in bits */
    uint64_t magnitude_mask, infinity, quiet_nan;
} generator;

size_t tutti_fold_get_element_bytes(tutti_fold_type type)
{
    return (size_t)element_types[type].bits / 8;
}

#define EMIT(out, format, ...) fprintf((out)->text, "    " format ";\n" __VA_OPT__(, ) __VA_ARGS__)

/* %r = %a + %b, rounded to nearest even. A float32 sum that is rounded again to 16 bits is correctly rounded. */
static void emit_rounded_sum(const generator *out)
{
    if (out->fold.type == TUTTI_FOLD_FLOAT16) {
        EMIT(out, "cvt.u16.u32 %%h, %%a");
        EMIT(out, "cvt.f32.f16 %%x, %%h");
        EMIT(out, "cvt.u16.u32 %%h, %%b");
        EMIT(out, "cvt.f32.f16 %%y, %%h");
        EMIT(out, "add.rn.f32 %%r, %%x, %%y");
        EMIT(out, "cvt.rn.f16.f32 %%h, %%r");
        EMIT(out, "cvt.u32.u16 %%r, %%h");
    } else if (out->fold.type == TUTTI_FOLD_BFLOAT16) {
        EMIT(out, "shl.b32 %%x, %%a, 16");
        EMIT(out, "shl.b32 %%y, %%b, 16");
        EMIT(out, "add.rn.f32 %%r, %%x, %%y");
        EMIT(out, "testp.number.f32 %%p, %%r");
        EMIT(out, "bfe.u32 %%x, %%r, 16, 1");
        EMIT(out, "add.u32 %%x, %%x, 0x7FFF");
        EMIT(out, "@%%p add.u32 %%r, %%r, %%x");
        EMIT(out, "shr.u32 %%r, %%r, 16");
    } else {
        EMIT(out, "add.rn.f%d %%r, %%a, %%b", out->width);
    }
}

/* Sets %x to the magnitude of `value`, and %p to whether that is a NaN. */
static void emit_nan_test(const generator *out, const char *value)
{
    EMIT(out, "and.b%d %%x, %s, 0x%" PRIX64, out->width, value, out->magnitude_mask);
    EMIT(out, "setp.gt.u%d %%p, %%x, 0x%" PRIX64, out->width, out->infinity);
}

/* If %a or %b is a NaN, sets %r to the positive quiet NaN with the greatest payload among them. */
static void emit_nan_selection(const generator *out)
{
    EMIT(out, "mov.b%d %%y, 0", out->width);
    for (int i = 0; i < 2; i++) {
        emit_nan_test(out, i ? "%b" : "%a");
        EMIT(out, "or.b%d %%x, %%x, 0x%" PRIX64, out->width, out->quiet_nan);
        EMIT(out, "@%%p max.u%d %%y, %%y, %%x", out->width);
        EMIT(out, "@%%p mov.b%d %%r, %%y", out->width);
    }
}

/* The NaN of opposite infinities has payload zero. */
static void emit_real_sum(const generator *out)
{
    emit_rounded_sum(out);
    emit_nan_test(out, "%r");
    EMIT(out, "@%%p mov.b%d %%r, 0x%" PRIX64, out->width, out->quiet_nan);
}

/* Sets `key` to an integer that is ordered as the real `value` is, with -0 below +0. */
static void emit_order_key(const generator *out, const char *key, const char *value)
{
    EMIT(out, "shl.b%d %s, %s, %d", out->width, key, value, out->width - out->type->bits);
    EMIT(out, "setp.lt.s%d %%p, %s, 0", out->width, key);
    EMIT(out, "@%%p xor.b%d %s, %s, 0x%" PRIX64, out->width, key, key, UINT64_MAX >> (65 - out->width));
}

static void emit_real_extreme(const generator *out)
{
    emit_order_key(out, "%x", "%a");
    emit_order_key(out, "%y", "%b");
    EMIT(out, "setp.%s.s%d %%p, %%x, %%y", out->fold.combiner == TUTTI_FOLD_MAX ? "gt" : "lt", out->width);
    EMIT(out, "selp.b%d %%r, %%a, %%b, %%p", out->width);
}

static void emit_combination(const generator *out, int left, int right)
{
    EMIT(out, "mov.b%d %%a, %%v%d", out->width, left);
    EMIT(out, "mov.b%d %%b, %%v%d", out->width, right);

    bool adds = out->fold.combiner == TUTTI_FOLD_SUM;
    const char *instruction = adds ? "add" : operator_names[out->fold.combiner];
    if (out->type->integer_kind)
        EMIT(out, "%s.%c%d %%r, %%a, %%b", instruction, out->type->integer_kind, out->width);
    else if (adds)
        emit_real_sum(out);
    else
        emit_real_extreme(out);
    if (!out->type->integer_kind) emit_nan_selection(out);

    EMIT(out, "mov.b%d %%v%d, %%r", out->width, left);
}

static void emit_prologue(const generator *out, const char *name)
{
    fprintf(out->text, ".version 6.0\n.target sm_50\n.address_size 64\n");
    fprintf(out->text, ".visible .entry %s(.param .u64 destination, .param .u64 bytes", name);
    for (int i = 0; i < out->fold.source_count; i++) fprintf(out->text, ", .param .u64 source%d", i);
    fprintf(out->text, ")\n{\n");

    EMIT(out, ".reg .pred %%p");
    EMIT(out, ".reg .b16 %%h");
    EMIT(out, ".reg .b32 %%thread, %%threads, %%block");
    EMIT(out, ".reg .b64 %%offset, %%stride, %%end, %%address");
    EMIT(out, ".reg .b%d %%v<%d>, %%a, %%b, %%r, %%x, %%y", out->width, out->fold.source_count);

    int element_bytes = out->type->bits / 8;
    EMIT(out, "mov.u32 %%threads, %%ntid.x");
    EMIT(out, "mov.u32 %%block, %%ctaid.x");
    EMIT(out, "mov.u32 %%thread, %%tid.x");
    EMIT(out, "mad.lo.u32 %%thread, %%block, %%threads, %%thread");
    EMIT(out, "mul.wide.u32 %%offset, %%thread, %d", element_bytes);
    EMIT(out, "mov.u32 %%block, %%nctaid.x");
    EMIT(out, "mul.lo.u32 %%threads, %%threads, %%block");
    EMIT(out, "mul.wide.u32 %%stride, %%threads, %d", element_bytes);
    EMIT(out, "ld.param.u64 %%end, [bytes]");
}

static void emit_loop(const generator *out)
{
    int source_count = out->fold.source_count;
    fprintf(out->text, "next_element:\n");
    EMIT(out, "setp.ge.u64 %%p, %%offset, %%end");
    EMIT(out, "@%%p ret");

    for (int i = 0; i < source_count; i++) {
        EMIT(out, "ld.param.u64 %%address, [source%d]", i);
        EMIT(out, "add.u64 %%address, %%address, %%offset");
        EMIT(out, "ld.u%d %%v%d, [%%address]", out->type->bits, i);
    }
    for (int distance = 1; distance < source_count; distance *= 2)
        for (int left = 0; left + distance < source_count; left += 2 * distance)
            emit_combination(out, left, left + distance);

    EMIT(out, "ld.param.u64 %%address, [destination]");
    EMIT(out, "add.u64 %%address, %%address, %%offset");
    EMIT(out, "st.u%d [%%address], %%v0", out->type->bits);
    EMIT(out, "add.u64 %%offset, %%offset, %%stride");
    EMIT(out, "bra next_element");
    fprintf(out->text, "}\n");
}

char *tutti_fold_generate_ptx(tutti_fold_spec fold, char name[TUTTI_FOLD_NAME_BYTES])
{
    char *text = nullptr;
    size_t text_bytes;
    const element_type *type = &element_types[fold.type];
    generator out = {.text = open_memstream(&text, &text_bytes), .fold = fold, .type = type};
    if (!out.text) return nullptr;

    uint64_t fraction_mask = ((uint64_t)1 << type->fraction_bits) - 1;
    out.width = MAX(type->bits, 32);
    out.magnitude_mask = UINT64_MAX >> (65 - type->bits);
    out.infinity = out.magnitude_mask & ~fraction_mask;
    out.quiet_nan = out.magnitude_mask & ~(fraction_mask >> 1);

    snprintf(name, TUTTI_FOLD_NAME_BYTES, "%s_%s", operator_names[fold.combiner], type->name);
    emit_prologue(&out, name);
    emit_loop(&out);

    bool has_failed = ferror(out.text);
    has_failed |= fclose(out.text) != 0;
    if (!has_failed) return text;
    free(text);
    return nullptr;
}
