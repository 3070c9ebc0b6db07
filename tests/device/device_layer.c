/* src/device on whichever libcuda.so.1 the loader finds: the mock in CI, or a real driver. */
#include "device/fold.h"
#include "device/gpu_memory.h"
#include "device/mirror.h"
#include "device/pinned.h"
#include "device/reference_fold.h"
#include "util/random.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

static tutti_random generator = {1};

static char *allocate_random_bytes(size_t bytes)
{
    char *memory = malloc(bytes);
    for (size_t i = 0; i < bytes; i++) memory[i] = (char)tutti_random_next(&generator);
    return memory;
}

static void assert_device_holds(const char *address, const char *expected, size_t bytes)
{
    char *actual = malloc(bytes);
    gpu_copy(actual, address, bytes);
    assert_int_equal(memcmp(actual, expected, bytes), 0);
    free(actual);
}

static void test_classification(void **)
{
    char on_stack = 0;
    assert_int_equal(tutti_driver_load(), TUTTI_DRIVER_LOADED);
    assert_false(tutti_driver_locate(&on_stack).on_device);
    assert_false(tutti_driver_is_initialized());

    for (memory_kind kind = 0; kind < MEMORY_KINDS; kind++) {
        char *address = gpu_allocate(kind, 1000);
        tutti_location location = tutti_driver_locate(address + 999);
        assert_int_equal(location.on_device, kind >= MEMORY_DEVICE);
        assert_int_equal(location.context != nullptr, location.on_device);
        gpu_free(kind, address);
    }
    assert_true(tutti_driver_is_initialized());
    assert_false(tutti_driver_locate(&on_stack).on_device);
    assert_false(tutti_driver_locate(nullptr).on_device);
}

/* Increments every byte of `rows`, which is relative to the buffer, and checks that no other byte changes. */
static void increment_through_mirror(memory_kind kind, size_t offset, tutti_rows rows)
{
    size_t bytes = offset + rows.row_count * MAX(rows.pitch, rows.row_bytes) + 100;
    char *expected = allocate_random_bytes(bytes);
    char *buffer = gpu_allocate(kind, bytes);
    gpu_copy(buffer, expected, bytes);

    tutti_fault fault = {};
    tutti_row_list list = {};
    rows.address = buffer + offset;
    tutti_row_list_append(&list, rows);
    tutti_device *device = tutti_device_get(tutti_driver_locate(buffer), &fault);
    tutti_mirror *mirror = tutti_mirror_create(device, &list, &list, &fault);
    assert_non_null(mirror);

    for (int round = 0; round < 2; round++) {
        tutti_mirror_restart(mirror);
        for (size_t row = rows.row_count; row--;) {
            size_t start = offset + row * rows.pitch;
            char *host = (char *)((uintptr_t)buffer + start + tutti_mirror_get_offset(mirror));
            for (size_t done = 0; done < rows.row_bytes && !fault.function;) {
                tutti_mirror_advance(mirror);
                size_t available = tutti_mirror_fetch(mirror, host + done, MIN(rows.row_bytes - done, 70001));
                for (size_t i = done; i < done + available; i++) {
                    host[i]++;
                    expected[start + i]++;
                }
                tutti_mirror_commit(mirror, host + done, available);
                done += available;
            }
        }
        while (!tutti_mirror_finish(mirror)) continue;
        assert_null(fault.function);
        assert_device_holds(buffer, expected, bytes);
    }

    tutti_mirror_destroy(mirror, false);
    gpu_free(kind, buffer);
    free(list.items);
    free(expected);
}

static void test_mirror(void **)
{
    for (memory_kind kind = MEMORY_DEVICE; kind < MEMORY_KINDS; kind++) {
        increment_through_mirror(kind, 0, (tutti_rows){.row_bytes = 1, .row_count = 1});
        increment_through_mirror(kind, 3, (tutti_rows){.row_bytes = 3000001, .row_count = 1});
        increment_through_mirror(kind, 5, (tutti_rows){.row_bytes = 7, .row_count = 1000, .pitch = 13});
    }
}

static tutti_device *open_device(void)
{
    tutti_fault fault = {};
    char *buffer = gpu_allocate(MEMORY_DEVICE, 1);
    tutti_device *device = tutti_device_get(tutti_driver_locate(buffer), &fault);
    gpu_free(MEMORY_DEVICE, buffer);
    return device;
}

static void test_pool_reuses_blocks_up_to_a_limit(void **)
{
    tutti_device *device = open_device();
    tutti_host_block *first = tutti_host_block_acquire(device, 100000);
    assert_true(first->is_pinned);
    tutti_host_block_release(first);
    assert_ptr_equal(tutti_host_block_acquire(device, 100001), first);

    tutti_host_block *oversized = tutti_host_block_acquire(device, TUTTI_MAX_PINNED_BLOCK_BYTES + 1);
    assert_false(oversized->is_pinned);
    tutti_host_block_release(oversized);

    size_t pinned_bytes = 0;
    tutti_host_block *blocks[6];
    for (int i = 0; i < TUTTI_COUNT(blocks); i++) {
        blocks[i] = tutti_host_block_acquire(device, TUTTI_MAX_PINNED_BLOCK_BYTES);
        pinned_bytes += blocks[i]->is_pinned ? blocks[i]->bytes : 0;
    }
    assert_in_range(pinned_bytes, TUTTI_PINNED_POOL_BYTES / 2, TUTTI_PINNED_POOL_BYTES);

    /* The pool has capacity for one block of this size. The second request gets a longer idle block. */
    tutti_host_block_release(blocks[0]);
    assert_ptr_not_equal(tutti_host_block_acquire(device, TUTTI_MAX_PINNED_BLOCK_BYTES / 2), blocks[0]);
    assert_ptr_equal(tutti_host_block_acquire(device, TUTTI_MAX_PINNED_BLOCK_BYTES / 2), blocks[0]);
}

static void check_fold(tutti_fold_spec fold, size_t bytes)
{
    size_t total_bytes = fold.source_count * bytes;
    char *terms = malloc(total_bytes);
    fill_with_test_values(terms, total_bytes, tutti_fold_get_element_bytes(fold.type), tutti_random_next(&generator));
    char *buffer = gpu_allocate(MEMORY_DEVICE, total_bytes);
    gpu_copy(buffer, terms, total_bytes);

    char *sources[TUTTI_MAX_FOLD_SOURCES];
    const char *host_sources[TUTTI_MAX_FOLD_SOURCES];
    for (int i = 0; i < fold.source_count; i++) {
        sources[i] = buffer + i * bytes;
        host_sources[i] = terms + i * bytes;
    }

    tutti_fault fault = {};
    tutti_device *device = tutti_device_get(tutti_driver_locate(buffer), &fault);
    tutti_queue queue = {.device = device, .stream = TUTTI_STREAM_COMPUTE, .fault = &fault};
    const tutti_fold_kernel *kernel = tutti_fold_load(device, fold);
    assert_non_null(kernel);
    tutti_fold_launch(&queue, kernel, buffer, sources, bytes);
    tutti_queue_mark(&queue);
    while (!tutti_queue_poll(&queue)) continue;
    assert_null(fault.function);

    char name[TUTTI_FOLD_NAME_BYTES];
    free(tutti_fold_generate_ptx(fold, name));
    compute_reference_fold(name, terms, host_sources, fold.source_count, bytes);
    assert_device_holds(buffer, terms, total_bytes);
    gpu_free(MEMORY_DEVICE, buffer);
    free(terms);
}

static void test_kernels(void **)
{
    static const int source_counts[] = {2, 7, TUTTI_MAX_FOLD_SOURCES};
    for (tutti_fold_operator combiner = 0; combiner < TUTTI_FOLD_OPERATORS; combiner++)
        for (tutti_fold_type type = 0; type < TUTTI_FOLD_TYPES; type++)
            for (int i = 0; i < TUTTI_COUNT(source_counts); i++)
                check_fold((tutti_fold_spec){combiner, type, source_counts[i]}, 200008 / source_counts[i] / 8 * 8);

    check_fold((tutti_fold_spec){TUTTI_FOLD_SUM, TUTTI_FOLD_FLOAT16, 2}, 3 << 20); /* more elements than threads */
}

static void test_reset_faults_pending_work_only(void **)
{
    tutti_fault fault = {};
    char *buffer = gpu_allocate(MEMORY_DEVICE, 1000);
    tutti_device *device = tutti_device_get(tutti_driver_locate(buffer), &fault);
    tutti_queue queue = {.device = device, .stream = TUTTI_STREAM_COMPUTE, .fault = &fault};
    tutti_host_block *block = tutti_host_block_acquire(device, 100);
    tutti_queue_copy(&queue, buffer, (tutti_rows){.address = block->address, .row_bytes = 100, .row_count = 1});
    tutti_queue_mark(&queue);

    gpu_reset();
    assert_true(tutti_queue_poll(&queue));
    assert_non_null(fault.function);
    assert_string_equal(tutti_fault_get_message(&fault), "context is destroyed");
    block->address[0] = 1;

    increment_through_mirror(MEMORY_DEVICE, 0, (tutti_rows){.row_bytes = 100, .row_count = 1});
}

static void test_idle_blocks_are_pinned_again_after_reset(void **)
{
    constexpr size_t BYTES = 500000;
    tutti_host_block *block = tutti_host_block_acquire(open_device(), BYTES);
    tutti_host_block_release(block);

    gpu_reset();
    tutti_device *device = open_device();
    assert_ptr_equal(tutti_host_block_acquire(device, BYTES), block);
    assert_ptr_equal(block->owner, device);
    assert_true(block->is_pinned);
    tutti_host_block_release(block);

    increment_through_mirror(MEMORY_DEVICE, 0, (tutti_rows){.row_bytes = BYTES, .row_count = 1});
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_classification),
        cmocka_unit_test(test_mirror),
        cmocka_unit_test(test_kernels),
        cmocka_unit_test(test_pool_reuses_blocks_up_to_a_limit),
        cmocka_unit_test(test_reset_faults_pending_work_only),
        cmocka_unit_test(test_idle_blocks_are_pinned_again_after_reset),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
