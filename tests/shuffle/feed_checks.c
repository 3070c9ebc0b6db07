/* Feeds: every row reaches one worker each epoch, whatever the route, and bad options are refused. */
#include "checks.h"

static void check_batch(test_group group, tutti_feed_options options, tutti_batch batch)
{
    int *delivery_counts = tutti_allocate(options.rows, sizeof *delivery_counts);
    size_t min_row_count = options.rows / (group.rank_count - 1);
    CHECK(delivery_counts);
    if (group.rank == options.server)
        CHECK(batch.rows == 0);
    else
        CHECK(batch.rows == min_row_count || batch.rows == min_row_count + 1);

    for (size_t i = 0; i < batch.rows; i++) {
        delivery_counts[batch.index[i]]++;
        for (size_t offset = 0; offset < options.row_bytes; offset++)
            CHECK(((char *)batch.data)[i * options.row_bytes + offset] == generate_byte(batch.index[i], offset));
    }
    if (batch.rows) memset(batch.data, 0, batch.rows * options.row_bytes); /* a worker may overwrite its batch */

    MPI_Allreduce(MPI_IN_PLACE, delivery_counts, options.rows, MPI_INT, MPI_SUM, group.comm);
    for (size_t row = 0; row < options.rows; row++) CHECK(delivery_counts[row] == 1);
    free(delivery_counts);
}

/* Cycles through the routes. A reference feed always uses TUTTI_ROUTE_SERVER, and must give the same batches. */
static void check_epochs(test_group group, tutti_feed_options options, int epoch_count)
{
    bool is_server = group.rank == options.server;
    char *data = is_server ? tutti_allocate(options.rows, options.row_bytes) : nullptr;
    for (size_t offset = 0; data && offset < options.rows * options.row_bytes; offset++)
        data[offset] = generate_byte(offset / options.row_bytes, offset % options.row_bytes);

    tutti_feed *feed, *reference_feed;
    CHECK(!tutti_feed_create(group.comm, &options, data, &feed, nullptr));
    CHECK(!tutti_feed_create(group.comm, &options, data, &reference_feed, nullptr));
    for (int epoch = 0; epoch < epoch_count; epoch++) {
        tutti_batch batch, reference_batch;
        tutti_shuffle_report report, reference_report;
        tutti_route route = (epoch + TUTTI_ROUTE_XOR) % (TUTTI_ROUTE_SERVER + 1);
        CHECK(!tutti_feed_next(feed, route, &batch, &report, nullptr));
        CHECK(!tutti_feed_next(reference_feed, TUTTI_ROUTE_SERVER, &reference_batch, &reference_report, nullptr));

        check_batch(group, options, batch);
        CHECK(batch.rows == reference_batch.rows &&
              (is_server || !memcmp(batch.index, reference_batch.index, batch.rows * sizeof(int))));
        CHECK(report.total_bytes == options.rows * options.row_bytes &&
              report.missing_bytes == reference_report.wire_bytes);
        CHECK(report.multicast_bytes <= report.missing_bytes);
        if (route == TUTTI_ROUTE_XOR && epoch && options.rows >= 1000 && group.rank_count > 2)
            CHECK(report.multicast_bytes < 0.7 * report.missing_bytes);
    }

    tutti_feed_free(feed);
    tutti_feed_free(reference_feed);
    free(data);
}

void check_feed(test_group group)
{
    size_t worker_count = group.rank_count - 1;
    check_epochs(group, (tutti_feed_options){0, 1000, 37, MAX(400, howmany(1000, worker_count)), 1}, 9);
    check_epochs(group, (tutti_feed_options){group.rank_count / 2, 101, 1, howmany(101, worker_count), 2}, 5);
    check_epochs(group, (tutti_feed_options){group.rank_count - 1, 30, 150001, SIZE_MAX, 3}, 5);
    check_epochs(group, (tutti_feed_options){0, 2, 8, 2, 4}, 5);
    check_epochs(group, (tutti_feed_options){0, 0, 8, 0, 5}, 2);
}

void check_bad_feeds(test_group group)
{
    const struct {
        tutti_feed_options options;
        tutti_status status;
        const char *message;
    } cases[] = {
        {{0, 100, 1, 1, 0}, TUTTI_INVALID, "cannot hold a batch"},
        {{group.rank_count, 100, 1, 100, 0}, TUTTI_INVALID, "the server is"},
        {{0, 100, 0, 100, 0}, TUTTI_INVALID, "one byte"},
        {{0, 100, 1, 100, group.rank}, TUTTI_INVALID, "the same feed options"},
        {{0, 1ul << 31, 1, SIZE_MAX, 0}, TUTTI_LIMIT, "limit"},
        {{0, 100, SIZE_MAX / 2, 100, 0}, TUTTI_LIMIT, "limit"},
    };
    char data[100] = {};
    tutti_error error;
    tutti_feed *feed;
    tutti_batch batch;
    for (int i = 0; i < TUTTI_COUNT(cases); i++)
        CHECK_FAILS(tutti_feed_create(group.comm, &cases[i].options, data, &feed, &error), cases[i].status,
                    cases[i].message);

    tutti_feed_options valid_options = {0, 100, 1, 100, 0};
    CHECK_FAILS(tutti_feed_create(group.comm, &valid_options, nullptr, &feed, &error), TUTTI_INVALID, "no data");
    CHECK_FAILS(tutti_feed_create(MPI_COMM_SELF, &valid_options, data, &feed, &error), TUTTI_INVALID, "one worker");

    CHECK(!tutti_feed_create(group.comm, &valid_options, data, &feed, &error));
    CHECK_FAILS(tutti_feed_next(feed, !group.rank, &batch, nullptr, &error), TUTTI_INVALID, "the same route");
    CHECK(!tutti_feed_next(feed, TUTTI_ROUTE_AUTO, &batch, nullptr, &error));

    tutti_feed_free(feed);
}
