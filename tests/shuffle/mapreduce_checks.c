/* MapReduce: every byte, the loads, keys, and jobs that must be refused. */
#include "checks.h"
#include "coded/math/shuffle/subsets.h"

#include <math.h>

typedef struct {
    test_group group;
    size_t bytes; /* of each part; the maximum if `is_skewed` */
    bool is_skewed;
    int reduce_call_count;
    enum { NO_FAULT, OTHER_BYTE, OTHER_LENGTH, MAP_FAILS, REDUCE_FAILS, NO_SUCH_RANK } fault; /* of the last rank */
} test_case;

static size_t get_part_bytes(const test_case *test, int batch, int rank)
{
    tutti_random random = {batch * 1000 + rank};
    if (!test->is_skewed) return test->bytes;
    return tutti_random_below(&random, 4) ? (size_t)(test->bytes * pow(tutti_random_unit(&random), 3)) : 0;
}

static tutti_status map_parts(void *context, int batch, int, tutti_emitter *emitter, tutti_error *)
{
    const test_case *test = context;
    int fault = test->group.rank == test->group.rank_count - 1 ? test->fault : NO_FAULT;
    for (int rank = 0; rank < test->group.rank_count; rank++) {
        size_t bytes = get_part_bytes(test, batch, rank);
        if (fault == OTHER_LENGTH) bytes++;

        for (size_t offset = 0; offset < bytes; offset++) {
            char byte = generate_byte(batch * 1000 + rank, offset);
            if (fault == OTHER_BYTE && offset == 5) byte ^= 1;
            tutti_emit_bytes(emitter, rank, &byte, 1);
        }
    }

    if (fault == NO_SUCH_RANK) tutti_emit_bytes(emitter, test->group.rank_count, "x", 1);
    return fault == MAP_FAILS ? TUTTI_IO : TUTTI_OK;
}

static tutti_status reduce_parts(void *context, const tutti_bytes *parts, int batch_count, tutti_error *error)
{
    test_case *test = context;
    for (int batch = 0; batch < batch_count; batch++) {
        CHECK(parts[batch].bytes == get_part_bytes(test, batch, test->group.rank) &&
              (uintptr_t)parts[batch].data % 16 == 0);
        for (size_t offset = 0; offset < parts[batch].bytes; offset++)
            CHECK(((const char *)parts[batch].data)[offset] == generate_byte(batch * 1000 + test->group.rank, offset));
    }

    test->reduce_call_count++;
    if (test->fault != REDUCE_FAILS || test->group.rank < test->group.rank_count - 1) return TUTTI_OK;
    return tutti_fail(error, TUTTI_IO, "custom message");
}

static tutti_mapreduce_job create_job(test_case *test, int replicas, tutti_route route)
{
    return (tutti_mapreduce_job){replicas, route, test, .map = map_parts, .reduce_bytes = reduce_parts};
}

static tutti_shuffle_report run_job(test_case test, int replicas, tutti_route route)
{
    tutti_mapreduce_job job = create_job(&test, replicas, route);
    tutti_shuffle_report report;
    CHECK(!tutti_mapreduce(test.group.comm, &job, &report, nullptr) && test.reduce_call_count == 1);
    CHECK(route ? report.route == route : report.route != TUTTI_ROUTE_AUTO);
    CHECK(report.multicast_bytes <= report.missing_bytes && report.missing_bytes <= report.wire_bytes);
    return report;
}

/* With equal parts that r divides, the load is exactly (1 - r/K)/r. */
void check_load(test_group group)
{
    for (int r = 1; r <= group.rank_count; r++) {
        tutti_shuffle_report report = run_job((test_case){group, .bytes = 7 * r}, r, TUTTI_ROUTE_XOR);
        CHECK(report.total_bytes == 7ul * r * group.rank_count * tutti_binomial(group.rank_count, r));
        CHECK(report.missing_bytes * group.rank_count == report.total_bytes * (group.rank_count - r));
        CHECK(report.multicast_bytes * r == report.missing_bytes && report.wire_bytes == report.missing_bytes);
        CHECK(report.most_received_bytes * group.rank_count == report.wire_bytes);
    }
}

/* Returns the lower bound on the multicast bytes with `r` replicas. */
static uint64_t compute_min_coded_bytes(const test_case *test, int r)
{
    if (r >= test->group.rank_count) return 0;

    uint64_t total_bytes = 0;
    int members[TUTTI_MAX_REPLICAS + 1];
    tutti_subset_init(members, r + 1);
    do {
        size_t group_bytes = 0;
        size_t max_bytes = 0;
        for (int k = 0; k <= r; k++) {
            size_t bytes = get_part_bytes(test, tutti_subset_get_index(members, r + 1, k), members[k]);
            group_bytes += bytes;
            max_bytes = MAX(max_bytes, bytes);
        }
        total_bytes += MAX(max_bytes, howmany(group_bytes, r));
    } while (tutti_subset_advance(members, r + 1, test->group.rank_count));
    return total_bytes;
}

/* Parts of two replicas are long enough for several slices. */
void check_skew(test_group group)
{
    for (int r = 1; r <= group.rank_count; r++) {
        test_case test = {group, .bytes = r == 2 ? 8000000 / tutti_binomial(group.rank_count, r) : 3000,
                          .is_skewed = true};
        CHECK(run_job(test, r, TUTTI_ROUTE_XOR).multicast_bytes == compute_min_coded_bytes(&test, r));
        tutti_shuffle_report plain = run_job(test, r, r % 2 ? TUTTI_ROUTE_PLAIN : TUTTI_ROUTE_AUTO);
        CHECK(plain.route != TUTTI_ROUTE_PLAIN || plain.wire_bytes == plain.missing_bytes);
    }
    CHECK(run_job((test_case){group, .bytes = 0}, MIN(2, group.rank_count), TUTTI_ROUTE_XOR).total_bytes == 0);
}

constexpr size_t KEY_COUNT = 200;
constexpr size_t PAIR_COUNT = 5 * KEY_COUNT;

/* Pair i has a key of i % KEY_COUNT zeros, and a value of 20 i bytes. */
static tutti_status map_pairs(void *, int batch, int batch_count, tutti_emitter *emitter, tutti_error *)
{
    static char key[KEY_COUNT];
    static char value[20 * PAIR_COUNT];
    size_t end = tutti_partition_get_offset(PAIR_COUNT, batch_count, batch + 1);
    for (size_t i = tutti_partition_get_offset(PAIR_COUNT, batch_count, batch); i < end; i++) {
        memset(value, (char)i, 20 * i);
        tutti_emit(emitter, key, i % KEY_COUNT, value, 20 * i);
    }
    return TUTTI_OK;
}

static tutti_status reduce_pairs(void *context, tutti_bytes key, const tutti_bytes *values, size_t count, tutti_error *)
{
    CHECK(count == PAIR_COUNT / KEY_COUNT);
    for (size_t k = 0; k < count; k++) {
        size_t pair = key.bytes + k * KEY_COUNT;
        const char *data = values[k].data;
        CHECK(values[k].bytes == 20 * pair);
        for (size_t offset = 0; offset < values[k].bytes; offset++) CHECK(data[offset] == (char)pair);
    }

    int *key_count = context;
    *key_count += 1;
    return TUTTI_OK;
}

void check_keys(test_group group)
{
    for (int r = 0; r <= MIN(3, group.rank_count); r++) {
        int key_count = 0;
        tutti_mapreduce_job job = {r, TUTTI_ROUTE_XOR, &key_count, .map = map_pairs, .reduce = reduce_pairs};
        CHECK(!tutti_mapreduce(group.comm, &job, nullptr, nullptr));
        MPI_Allreduce(MPI_IN_PLACE, &key_count, 1, MPI_INT, MPI_SUM, group.comm);
        CHECK(key_count == KEY_COUNT);
    }
}

void check_bad_jobs(test_group group)
{
    const struct {
        int fault, replicas;
        tutti_route route;
        tutti_status status;
        const char *message;
    } cases[] = {
        {OTHER_BYTE, 2, TUTTI_ROUTE_XOR, TUTTI_INVALID, "differ"},
        {OTHER_LENGTH, 2, TUTTI_ROUTE_PLAIN, TUTTI_INVALID, "differ"},
        {MAP_FAILS, 2, TUTTI_ROUTE_AUTO, TUTTI_IO, "map failed on batch"},
        {REDUCE_FAILS, 1, TUTTI_ROUTE_AUTO, TUTTI_IO, "custom message"},
        {NO_SUCH_RANK, 1, TUTTI_ROUTE_AUTO, TUTTI_INVALID, "emitted to rank"},
        {NO_FAULT, group.rank_count + 1, TUTTI_ROUTE_AUTO, TUTTI_INVALID, "number of ranks"},
        {NO_FAULT, -1, TUTTI_ROUTE_AUTO, TUTTI_INVALID, "number of ranks"},
        {NO_FAULT, 1 + !group.rank, TUTTI_ROUTE_AUTO, TUTTI_INVALID, "the same replicas"},
        {NO_FAULT, 1, TUTTI_ROUTE_SERVER, TUTTI_INVALID, "route"},
    };

    tutti_error error;
    for (int i = 0; i < TUTTI_COUNT(cases); i++) {
        test_case test = {group, .bytes = 10, .fault = cases[i].fault};
        tutti_mapreduce_job job = create_job(&test, cases[i].replicas, cases[i].route);
        CHECK_FAILS(tutti_mapreduce(group.comm, &job, nullptr, &error), cases[i].status, cases[i].message);
        CHECK(test.reduce_call_count == (test.fault == REDUCE_FAILS));
    }

    tutti_mapreduce_job mixed = {.map = map_pairs, .reduce_bytes = reduce_parts};
    CHECK_FAILS(tutti_mapreduce(group.comm, &mixed, nullptr, &error), TUTTI_INVALID, "tutti_emit needs");
    CHECK_FAILS(tutti_mapreduce(group.comm, &(tutti_mapreduce_job){}, nullptr, &error), TUTTI_INVALID, "needs `map`");
    CHECK_FAILS(tutti_mapreduce(MPI_COMM_NULL, &mixed, nullptr, &error), TUTTI_INVALID, "intracommunicator");
}
