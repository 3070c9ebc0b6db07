/* The protocol of the shared-memory rings, with threads as members. `./dev races` runs it under ThreadSanitizer. */
#include "transport/ring_set.h"
#include "util/random.h"

#include <pthread.h>
#include <sched.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

constexpr uint64_t TOKEN = 0x5DEECE66D1234567;
constexpr int MAX_THREAD_COUNT = 6;

/* Only the first `active_count` of the members exist, which gives small rings with few threads. */
typedef struct {
    char *memory;
    int active_count;
    tutti_ring_set members[MAX_THREAD_COUNT];
} ring_group;

static ring_group create_group(int member_count, int active_count)
{
    size_t part_stride = roundup(tutti_ring_set_get_part_bytes(member_count), alignof(tutti_ring));
    ring_group group = {aligned_alloc(alignof(tutti_ring), member_count * part_stride), active_count, {}};
    assert_non_null(group.memory);
    memset(group.memory, 0, active_count * part_stride);

    for (int i = 0; i < active_count; i++)
        assert_true(tutti_ring_set_init(&group.members[i], group.memory, part_stride, member_count, i, TOKEN));
    return group;
}

static void destroy_group(ring_group *group)
{
    for (int i = 0; i < group->active_count; i++) tutti_ring_set_destroy(&group->members[i]);
    free(group->memory);
}

/* The length and the content of a record follow from its writer, its reader and its number. */
typedef struct {
    size_t bytes;
    char value;
} record_content;

static record_content get_content(int writer, int reader, int number)
{
    tutti_random random = {((uint64_t)number * MAX_THREAD_COUNT + writer) * MAX_THREAD_COUNT + reader};
    size_t max_bytes = TUTTI_MAX_RECORD_BYTES >> tutti_random_next(&random) % 12;
    size_t bytes = number % 16 == 0 ? max_bytes : 1 + tutti_random_next(&random) % max_bytes;
    return (record_content){bytes, (char)tutti_random_next(&random)};
}

static bool try_write(ring_group *group, int writer, int reader, record_content content)
{
    tutti_ring_set *set = &group->members[writer];
    char *record = tutti_ring_reserve(set, tutti_ring_set_get_peer(writer, reader), content.bytes);
    if (!record) return false;

    memset(record, content.value, content.bytes);
    tutti_ring_publish(set);
    return true;
}

static bool has_content(const char *record, record_content expected)
{
    return record[0] == expected.value && memcmp(record, record + 1, expected.bytes - 1) == 0;
}

static void expect_record(ring_group *group, int writer, int reader, record_content expected)
{
    int peer = tutti_ring_set_get_peer(reader, writer);
    const char *record = tutti_ring_peek(&group->members[reader], peer);
    assert_true(record && has_content(record, expected));
    tutti_ring_consume(&group->members[reader], peer, expected.bytes);
}

/* Writes a record with the address of `data`, and writes `value` there if it is needed. */
static bool try_share(ring_group *group, int writer, int reader, tutti_shared_data *data, char value)
{
    tutti_ring_set *set = &group->members[writer];
    const char **record = (const char **)tutti_ring_reserve_shared(set, tutti_ring_set_get_peer(writer, reader), data);
    if (!record) return false;

    if (data->needs_writing) memset(data->address, value, data->bytes);
    *record = data->address;
    tutti_ring_publish(set);
    return true;
}

static void expect_shared_data(ring_group *group, int writer, int reader, record_content expected)
{
    int peer = tutti_ring_set_get_peer(reader, writer);
    const char *const *record = (const char *const *)tutti_ring_peek(&group->members[reader], peer);
    assert_true(record && has_content(*record, expected));
    tutti_ring_consume(&group->members[reader], peer, sizeof *record);
}

constexpr int RECORDS_PER_PAIR = 2000;

typedef struct {
    ring_group *group;
    int index;
    int written_counts[MAX_THREAD_COUNT], read_counts[MAX_THREAD_COUNT];
    int corrupt_count;
    tutti_shared_data *shared_data; /* by record number */
} member_thread;

/* With more than two members, every third record refers to data that is the same for all readers. */
static bool is_shared(const member_thread *member, int number)
{
    return member->group->active_count > 2 && number % 3 == 0;
}

static bool try_write_next(member_thread *member, int reader)
{
    int number = member->written_counts[reader];
    if (!is_shared(member, number))
        return try_write(member->group, member->index, reader, get_content(member->index, reader, number));

    record_content content = get_content(member->index, member->index, number);
    member->shared_data[number].bytes = content.bytes;
    return try_share(member->group, member->index, reader, &member->shared_data[number], content.value);
}

static bool try_read_next(member_thread *member, int writer)
{
    int number = member->read_counts[writer];
    bool has_shared_data = is_shared(member, number);
    record_content expected = get_content(writer, has_shared_data ? writer : member->index, number);
    size_t record_bytes = has_shared_data ? sizeof(char *) : expected.bytes;

    tutti_ring_set *set = &member->group->members[member->index];
    int peer = tutti_ring_set_get_peer(member->index, writer);
    const void *record = tutti_ring_wait(set, peer, 4, record_bytes);
    if (!record) return false;

    const char *data = has_shared_data ? *(const char *const *)record : record;
    if (!has_content(data, expected)) member->corrupt_count++;
    tutti_ring_consume(set, peer, record_bytes);
    return true;
}

/* Returns the number of records that were written or read. */
static int exchange_with(member_thread *member, int other)
{
    int record_count = 0;
    while (member->written_counts[other] < RECORDS_PER_PAIR && try_write_next(member, other)) {
        member->written_counts[other]++;
        record_count++;
    }

    while (member->read_counts[other] < RECORDS_PER_PAIR && try_read_next(member, other)) {
        member->read_counts[other]++;
        record_count++;
    }
    return record_count;
}

static void *run_member(void *argument)
{
    member_thread *member = argument;
    int active_count = member->group->active_count;
    int remaining_count = 2 * RECORDS_PER_PAIR * (active_count - 1);
    tutti_shared_data shared_data[RECORDS_PER_PAIR] = {};
    member->shared_data = shared_data;

    while (remaining_count > 0) {
        int record_count = 0;
        for (int other = 0; other < active_count; other++)
            if (other != member->index) record_count += exchange_with(member, other);

        remaining_count -= record_count;
        if (record_count == 0) sched_yield();
    }
    member->shared_data = nullptr;
    return nullptr;
}

static void run_threads(int member_count, int thread_count)
{
    ring_group group = create_group(member_count, thread_count);
    member_thread members[MAX_THREAD_COUNT];
    pthread_t threads[MAX_THREAD_COUNT];
    for (int i = 0; i < thread_count; i++) {
        members[i] = (member_thread){.group = &group, .index = i};
        assert_int_equal(pthread_create(&threads[i], nullptr, run_member, &members[i]), 0);
    }

    for (int i = 0; i < thread_count; i++) pthread_join(threads[i], nullptr);
    for (int i = 0; i < thread_count; i++) assert_int_equal(members[i].corrupt_count, 0);
    destroy_group(&group);
}

static void concurrent_records_arrive_intact_and_in_order(void **)
{
    run_threads(2, 2);
    run_threads(3, 3);
    run_threads(6, 6);
    run_threads(128, 3);
}

static void an_unpublished_record_does_not_block_other_writers(void **)
{
    ring_group group = create_group(3, 3);
    assert_non_null(tutti_ring_reserve(&group.members[1], 0, 100));

    int peer;
    for (int number = 0; number < 1000; number++) {
        record_content content = get_content(2, 0, number);
        assert_true(try_write(&group, 2, 0, content));
        assert_non_null(tutti_ring_peek_any(&group.members[0], &peer));
        assert_int_equal(peer, tutti_ring_set_get_peer(0, 2));
        expect_record(&group, 2, 0, content);
    }
    assert_null(tutti_ring_peek_any(&group.members[0], &peer));

    tutti_ring_publish(&group.members[1]);
    assert_non_null(tutti_ring_peek_any(&group.members[0], &peer));
    assert_int_equal(peer, tutti_ring_set_get_peer(0, 1));
    destroy_group(&group);
}

static void late_readers_leave_heap_space_for_the_others(void **)
{
    const record_content stalled = {TUTTI_MAX_RECORD_BYTES, 1};
    const record_content flowing = {TUTTI_MAX_RECORD_BYTES, 2};
    ring_group group = create_group(32, 5);
    int stalled_counts[4] = {};
    for (int reader = 1; reader <= 3; reader++)
        while (try_write(&group, 0, reader, stalled)) stalled_counts[reader]++;

    for (int i = 0; i < 100; i++) {
        assert_true(try_write(&group, 0, 4, flowing));
        expect_record(&group, 0, 4, flowing);
    }

    for (int reader = 1; reader <= 3; reader++) {
        assert_true(stalled_counts[reader] > 0);
        for (int i = 0; i < stalled_counts[reader]; i++) expect_record(&group, 0, reader, stalled);
    }
    destroy_group(&group);
}

static void shared_data_is_written_once_for_all_readers(void **)
{
    ring_group group = create_group(6, 6);
    for (int number = 0; number < 200; number++) {
        record_content content = get_content(0, 0, number);
        tutti_shared_data data = {.bytes = content.bytes};
        for (int reader = 1; reader < 6; reader++) {
            assert_true(try_share(&group, 0, reader, &data, content.value));
            assert_int_equal(data.needs_writing, reader == 1);
            expect_shared_data(&group, 0, reader, content);
        }
    }
    destroy_group(&group);
}

/* Reader 1 stalls while reader 2 reads many times the heap's size. Reader 1 then gets all data, the newer from a copy.
 */
static void a_stalled_reader_neither_blocks_others_nor_loses_shared_data(void **)
{
    constexpr int DATA_COUNT = 100;
    ring_group group = create_group(3, 3);
    tutti_shared_data data[DATA_COUNT];
    int queued_count = 0;
    for (int i = 0; i < DATA_COUNT; i++) {
        data[i] = (tutti_shared_data){.bytes = TUTTI_MAX_RECORD_BYTES};
        assert_true(try_share(&group, 0, 2, &data[i], (char)i));
        if (queued_count == i && try_share(&group, 0, 1, &data[i], (char)i)) queued_count++;
        expect_shared_data(&group, 0, 2, (record_content){TUTTI_MAX_RECORD_BYTES, (char)i});
    }
    assert_in_range(queued_count, 1, DATA_COUNT / 2);

    for (int i = 0; i < DATA_COUNT; i++) {
        if (i >= queued_count) assert_true(try_share(&group, 0, 1, &data[i], (char)i));
        expect_shared_data(&group, 0, 1, (record_content){TUTTI_MAX_RECORD_BYTES, (char)i});
    }
    destroy_group(&group);
}

static void shared_memory_per_member_is_bounded(void **)
{
    for (int member_count = 2; member_count <= 1025; member_count++)
        assert_true(tutti_ring_set_get_part_bytes(member_count) <= 1312 * TUTTI_KIB);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(concurrent_records_arrive_intact_and_in_order),
        cmocka_unit_test(an_unpublished_record_does_not_block_other_writers),
        cmocka_unit_test(late_readers_leave_heap_space_for_the_others),
        cmocka_unit_test(shared_data_is_written_once_for_all_readers),
        cmocka_unit_test(a_stalled_reader_neither_blocks_others_nor_loses_shared_data),
        cmocka_unit_test(shared_memory_per_member_is_bounded),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
