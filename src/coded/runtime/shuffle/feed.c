/* Creates feeds, delivers their epochs, and maintains a worker's cache. */
#include "coded/runtime/shuffle/feed.h"

#include "coded/runtime/shuffle/shuffle.h"
#include "util/large_allocation.h"

#include <stdlib.h>
#include <string.h>

static tutti_status check_options(const tutti_peers *peers, const tutti_feed_options *options, const void *data,
                                  tutti_error *error)
{
    uint64_t shared_values[] = {options->server, options->rows, options->row_bytes, options->cache_rows, options->seed};
    tutti_status status =
        tutti_peers_check_equal(peers, shared_values, TUTTI_COUNT(shared_values), "feed options", error);
    if (status) return status;

    if (peers->rank_count < 2) return tutti_fail(error, TUTTI_INVALID, "a feed needs a server and at least one worker");
    if (options->server < 0 || options->server >= peers->rank_count)
        return tutti_fail(error, TUTTI_INVALID, "the server is rank %d of %d", options->server, peers->rank_count);
    if (!options->row_bytes) return tutti_fail(error, TUTTI_INVALID, "a row needs at least one byte");
    if (options->rows > INT_MAX || options->rows > PTRDIFF_MAX / options->row_bytes)
        return tutti_fail(error, TUTTI_LIMIT, "%zu rows of %zu bytes are past the limit of %d rows or of memory",
                          options->rows, options->row_bytes, INT_MAX);

    size_t batch_rows = howmany(options->rows, (size_t)peers->rank_count - 1);
    if (options->cache_rows < batch_rows)
        return tutti_fail(error, TUTTI_INVALID, "a cache of %zu rows cannot hold a batch of %zu", options->cache_rows,
                          batch_rows);
    if (peers->rank == options->server && options->rows && !data)
        return tutti_fail(error, TUTTI_INVALID, "the server has no data");
    return TUTTI_OK;
}

static bool initialize_feed(tutti_feed *feed, const void *data)
{
    const tutti_feed_options *options = &feed->options;
    int worker_count = feed->peers.rank_count - 1;
    int capacity = MIN(options->cache_rows, options->rows);
    if (!tutti_caches_create(&feed->caches, options->rows, worker_count, capacity, options->seed)) return false;

    if (feed->peers.rank == options->server) {
        feed->store = (char *)data;
        return true;
    }

    feed->worker = feed->peers.rank - (feed->peers.rank > options->server);
    feed->store = tutti_allocate_large(capacity * options->row_bytes);
    feed->batch = tutti_allocate_large(howmany(options->rows, worker_count) * options->row_bytes);
    feed->row_to_slot = tutti_allocate(options->rows, sizeof(int));
    feed->slot_to_row = tutti_allocate(capacity, sizeof(int));
    return feed->store && feed->batch && feed->row_to_slot && feed->slot_to_row;
}

static void free_members(tutti_feed *feed)
{
    tutti_peers_free(&feed->peers);
    tutti_caches_free(&feed->caches);
    if (feed->worker >= 0) free(feed->store);
    free(feed->batch);
    free(feed->row_to_slot);
    free(feed->slot_to_row);
}

tutti_status tutti_feed_create(MPI_Comm comm, const tutti_feed_options *options, const void *data, tutti_feed **feed,
                               tutti_error *error)
{
    tutti_error cause;
    tutti_feed state = {.options = *options, .worker = -1};
    *feed = malloc(sizeof state);

    tutti_status status = tutti_peers_create(&state.peers, comm, &cause);
    if (!status) {
        status = check_options(&state.peers, options, data, &cause);
        if (!status && !(*feed && initialize_feed(&state, data))) status = tutti_fail_memory(&cause);
        status = tutti_status_agree(state.peers.comm, status, &cause);
    }
    if (!status && *feed) {
        **feed = state;
        return TUTTI_OK;
    }

    free_members(&state);
    free(*feed);
    *feed = nullptr;
    return tutti_fail(error, status, "%s", cause.message);
}

void tutti_feed_free(tutti_feed *feed)
{
    if (feed) free_members(feed);
    free(feed);
}

static tutti_batch get_local_batch(const tutti_feed *feed)
{
    if (feed->worker < 0) return (tutti_batch){};
    int first = tutti_caches_get_batch_start(&feed->caches, feed->worker);
    return (tutti_batch){.rows = tutti_caches_get_batch_start(&feed->caches, feed->worker + 1) - first,
                         .data = feed->batch,
                         .index = feed->caches.order + first};
}

/* Copies the batch's cached rows into it, and returns their bytes. */
static uint64_t copy_cached_rows(tutti_feed *feed, tutti_batch batch)
{
    size_t row_bytes = feed->options.row_bytes;
    size_t bytes = 0;
    for (size_t i = 0; i < batch.rows; i++) {
        int row = batch.index[i];
        if (!tutti_caches_has_row(&feed->caches, feed->worker, row)) continue;
        memcpy(feed->batch + i * row_bytes, feed->store + feed->row_to_slot[row] * row_bytes, row_bytes);
        bytes += row_bytes;
    }
    return bytes;
}

/* Stores the new rows of `batch` in the slots of evicted rows, and then in unused slots. At least as many rows are
 * added as evicted, so afterwards every used slot holds a cached row. */
static void cache_new_rows(tutti_feed *feed, tutti_batch batch)
{
    size_t row_bytes = feed->options.row_bytes;
    int slot = 0;
    for (size_t i = 0; i < batch.rows; i++) {
        int row = batch.index[i];
        int last_slot = feed->row_to_slot[row];
        bool is_stored = last_slot < feed->used_slot_count && feed->slot_to_row[last_slot] == row;
        if (is_stored) continue;

        while (slot < feed->used_slot_count &&
               tutti_caches_has_row(&feed->caches, feed->worker, feed->slot_to_row[slot]))
            slot++;
        if (slot == feed->used_slot_count) feed->used_slot_count++;

        feed->row_to_slot[row] = slot;
        feed->slot_to_row[slot] = row;
        memcpy(feed->store + slot * row_bytes, feed->batch + i * row_bytes, row_bytes);
    }
}

static tutti_status deliver_epoch(tutti_feed *feed, tutti_route route, tutti_shuffle_report *report, tutti_error *error)
{
    tutti_status status = tutti_peers_check_equal(&feed->peers, &(uint64_t){route}, 1, "route", error);
    if (status) return status;
    if ((unsigned)route > TUTTI_ROUTE_SERVER) return tutti_fail(error, TUTTI_INVALID, "%d is not a route", route);

    tutti_shuffle shuffle = {.plan = tutti_feed_plan_epoch,
                             .context = feed,
                             .route = route == TUTTI_ROUTE_AUTO ? feed->steady_route : route,
                             .last_route = TUTTI_ROUTE_SERVER,
                             .start = tutti_now()};

    if (!feed->has_pending_epoch) tutti_caches_shuffle(&feed->caches);
    feed->has_pending_epoch = true;
    shuffle.local_bytes = copy_cached_rows(feed, get_local_batch(feed));
    status = tutti_shuffle_run(&feed->peers, &shuffle, report, error);
    if (status) return status;

    bool are_caches_full = feed->caches.cache[0].row_count == feed->caches.capacity;
    if (route == TUTTI_ROUTE_AUTO && are_caches_full) feed->steady_route = report->route;
    tutti_caches_update(&feed->caches);
    cache_new_rows(feed, get_local_batch(feed));
    feed->has_pending_epoch = false;
    return TUTTI_OK;
}

tutti_status tutti_feed_next(tutti_feed *feed, tutti_route route, tutti_batch *batch, tutti_shuffle_report *report,
                             tutti_error *error)
{
    tutti_error cause;
    tutti_shuffle_report unused_report;
    tutti_status status = deliver_epoch(feed, route, report ? report : &unused_report, &cause);
    *batch = status ? (tutti_batch){} : get_local_batch(feed);
    return status ? tutti_fail(error, status, "%s", cause.message) : TUTTI_OK;
}
