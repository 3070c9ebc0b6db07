/* The segments of a mirror, and the order in which they are copied. */
#include "device/mirror.h"

#include "device/pinned.h"
#include "util/assertion.h"

#include <stdlib.h>

/* A short buffer has a few segments, so that it overlaps too. A long one has segments that amortise a driver call. */
constexpr size_t MIN_SEGMENT_BYTES = 128 << 10;
constexpr size_t MAX_SEGMENT_BYTES = 2 << 20;
constexpr size_t SEGMENTS_PER_BUFFER = 16;

/* Prefetched downloads take at most this much of the queue. The rest is for those that a step waits for. */
constexpr unsigned PREFETCH_DEPTH = 3;

/* One mark covers up to this many short segments. */
constexpr size_t MAX_BATCH_SEGMENTS = 256;

constexpr uintptr_t ALIGNMENT_BYTES = 256;

typedef struct {
    tutti_rows rows;        /* on the device */
    uint64_t mark;          /* of its copy; zero until that has started */
    size_t committed_bytes; /* of an upload */
} segment;

/* The copies in one direction. */
typedef struct {
    tutti_queue queue;
    segment *segments; /* by ascending address */
    size_t count;
    size_t next;     /* all earlier segments have been started */
    bool is_ordered; /* each segment is one row, and they are disjoint, so an address can be looked up */
} transfer;

struct tutti_mirror {
    tutti_host_block *block;
    ptrdiff_t offset;
    size_t segment_bytes;
    transfer download, upload;
};

static uintptr_t get_start(const tutti_rows *rows)
{
    return (uintptr_t)rows->address;
}

static uintptr_t get_end(const tutti_rows *rows)
{
    return get_start(rows) + (rows->row_count - 1) * rows->pitch + rows->row_bytes;
}

void tutti_row_list_append(tutti_row_list *list, tutti_rows rows)
{
    if (!rows.row_bytes || !rows.row_count) return;
    if (rows.pitch <= rows.row_bytes) rows = (tutti_rows){rows.address, get_end(&rows) - get_start(&rows), 1, 0};

    tutti_rows *last = list->count ? &list->items[list->count - 1] : nullptr;
    if (last && last->row_count == 1 && rows.row_count == 1 && get_end(last) == get_start(&rows)) {
        last->row_bytes += rows.row_bytes;
    } else if (tutti_reserve(&list->items, &list->capacity, list->count + 1, sizeof rows)) {
        list->items[list->count] = rows;
        list->count++;
    } else {
        list->is_incomplete = true;
    }
}

static int compare_segments(const void *left, const void *right)
{
    uintptr_t left_start = get_start(&((const segment *)left)->rows);
    uintptr_t right_start = get_start(&((const segment *)right)->rows);
    return (left_start > right_start) - (left_start < right_start);
}

static size_t count_segments(const tutti_rows *rows, size_t segment_bytes)
{
    return rows->row_count > 1 ? 1 : howmany(rows->row_bytes, segment_bytes);
}

static bool cut_segments(transfer *direction, const tutti_row_list *list, size_t segment_bytes)
{
    size_t count = 0;
    for (size_t i = 0; i < list->count; i++) count += count_segments(&list->items[i], segment_bytes);
    direction->segments = tutti_allocate(count, sizeof(segment));
    if (!direction->segments) return false;

    for (size_t i = 0; i < list->count; i++) {
        const tutti_rows *whole = &list->items[i];
        for (size_t index = 0; index < count_segments(whole, segment_bytes); index++) {
            tutti_rows rows = *whole;
            rows.address += index * segment_bytes;
            if (rows.row_count == 1) rows.row_bytes = MIN(segment_bytes, whole->row_bytes - index * segment_bytes);
            direction->segments[direction->count].rows = rows;
            direction->count++;
        }
    }
    qsort(direction->segments, count, sizeof(segment), compare_segments);

    direction->is_ordered = true;
    for (size_t i = 0; i < count; i++) {
        const tutti_rows *rows = &direction->segments[i].rows;
        bool overlaps = i && get_end(&direction->segments[i - 1].rows) > get_start(rows);
        direction->is_ordered &= rows->row_count == 1 && !overlaps;
    }
    return true;
}

static void widen_range(const tutti_row_list *list, uintptr_t *start, uintptr_t *end)
{
    for (size_t i = 0; i < list->count; i++) {
        *start = MIN(*start, get_start(&list->items[i]));
        *end = MAX(*end, get_end(&list->items[i]));
    }
}

static size_t sum_row_bytes(const tutti_row_list *list)
{
    size_t bytes = 0;
    for (size_t i = 0; i < list->count; i++) bytes += list->items[i].row_bytes * list->items[i].row_count;
    return bytes;
}

tutti_mirror *tutti_mirror_create(tutti_device *device, const tutti_row_list *downloads, const tutti_row_list *uploads,
                                  tutti_fault *fault)
{
    if (downloads->is_incomplete || uploads->is_incomplete) return nullptr;
    tutti_mirror *mirror = tutti_allocate(1, sizeof *mirror);
    if (!mirror) return nullptr;

    uintptr_t start = UINTPTR_MAX;
    uintptr_t end = 0;
    widen_range(downloads, &start, &end);
    widen_range(uploads, &start, &end);
    TUTTI_ASSERT(start < end);
    start -= start % ALIGNMENT_BYTES;

    size_t share_bytes = roundup((end - start) / SEGMENTS_PER_BUFFER, MIN_SEGMENT_BYTES);
    mirror->segment_bytes = MIN(MAX(share_bytes, MIN_SEGMENT_BYTES), MAX_SEGMENT_BYTES);
    mirror->download.queue = (tutti_queue){.device = device, .stream = TUTTI_STREAM_DOWNLOAD, .fault = fault};
    mirror->upload.queue = (tutti_queue){.device = device, .stream = TUTTI_STREAM_UPLOAD, .fault = fault};
    mirror->block = tutti_host_block_acquire(device, end - start);
    if (!mirror->block || !cut_segments(&mirror->download, downloads, mirror->segment_bytes) ||
        !cut_segments(&mirror->upload, uploads, mirror->segment_bytes)) {
        tutti_mirror_destroy(mirror, false);
        return nullptr;
    }

    bool is_sparse = MAX(sum_row_bytes(downloads), sum_row_bytes(uploads)) < (end - start) / 2;
    if (!mirror->block->owner && !is_sparse) tutti_host_block_use_huge_pages(mirror->block);
    mirror->offset = (ptrdiff_t)((uintptr_t)mirror->block->address - start);
    return mirror;
}

void tutti_mirror_destroy(tutti_mirror *mirror, bool is_in_use)
{
    if (!mirror) return;
    if (!is_in_use) tutti_host_block_release(mirror->block);
    free(mirror->download.segments);
    free(mirror->upload.segments);
    free(mirror);
}

ptrdiff_t tutti_mirror_get_offset(const tutti_mirror *mirror)
{
    return mirror->offset;
}

static void restart_transfer(transfer *direction)
{
    direction->next = 0;
    for (size_t i = 0; i < direction->count; i++)
        direction->segments[i] = (segment){.rows = direction->segments[i].rows};
}

void tutti_mirror_restart(tutti_mirror *mirror)
{
    restart_transfer(&mirror->download);
    restart_transfer(&mirror->upload);
}

/* Starts the copy of the segment `first`, and of following ones before `end` while they are short. */
static void start_copies(tutti_mirror *mirror, transfer *direction, size_t first, size_t end)
{
    size_t index = first;
    size_t batch_bytes = 0;
    end = MIN(end, first + MAX_BATCH_SEGMENTS);
    for (; index < end && !direction->segments[index].mark && batch_bytes < MIN_SEGMENT_BYTES; index++) {
        tutti_rows source = direction->segments[index].rows;
        char *device_address = source.address;
        char *host_address = (char *)(get_start(&source) + (uintptr_t)mirror->offset);
        bool uploads = direction == &mirror->upload;
        if (uploads) source.address = host_address;
        tutti_queue_copy(&direction->queue, uploads ? device_address : host_address, source);
        batch_bytes += source.row_bytes * source.row_count;
    }

    uint64_t mark = tutti_queue_mark(&direction->queue);
    for (size_t i = first; i < index; i++) direction->segments[i].mark = mark;
    while (direction->next < direction->count && direction->segments[direction->next].mark) direction->next++;
}

/* A copy from or to pageable memory blocks, so only one is started between two polls. */
static bool has_capacity(const tutti_mirror *mirror, const transfer *direction, unsigned depth)
{
    unsigned limit = mirror->block->is_pinned ? depth : 1;
    return !direction->queue.fault->function && tutti_queue_count_pending(&direction->queue) < limit;
}

static void start_in_order(tutti_mirror *mirror, transfer *direction, unsigned depth)
{
    while (direction->next < direction->count && has_capacity(mirror, direction, depth))
        start_copies(mirror, direction, direction->next, direction->count);
}

static bool is_complete(const transfer *direction)
{
    return direction->next == direction->count && !tutti_queue_count_pending(&direction->queue) &&
           !direction->queue.fault->function;
}

void tutti_mirror_advance(tutti_mirror *mirror)
{
    tutti_queue_poll(&mirror->download.queue);
    start_in_order(mirror, &mirror->download, PREFETCH_DEPTH);
}

bool tutti_mirror_is_downloaded(const tutti_mirror *mirror)
{
    return is_complete(&mirror->download);
}

/* The index of the first segment that ends after a device address. */
static size_t find_segment(const transfer *direction, uintptr_t address)
{
    size_t low = 0;
    size_t high = direction->count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (get_end(&direction->segments[middle].rows) <= address)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* Gives the device addresses of the part of a host range that lies in the mirror. False if there is no such part. */
static bool clip_range(const tutti_mirror *mirror, const char *address, size_t bytes, uintptr_t *start, uintptr_t *end)
{
    uintptr_t block_start = (uintptr_t)mirror->block->address;
    uintptr_t host_start = MAX((uintptr_t)address, block_start);
    uintptr_t host_end = MIN((uintptr_t)address + bytes, block_start + mirror->block->bytes);
    *start = host_start - (uintptr_t)mirror->offset;
    *end = host_end - (uintptr_t)mirror->offset;
    return host_start < host_end;
}

size_t tutti_mirror_fetch(tutti_mirror *mirror, const char *address, size_t bytes)
{
    transfer *download = &mirror->download;
    uintptr_t start, end;
    if (is_complete(download) || !clip_range(mirror, address, bytes, &start, &end)) return bytes;
    if (!download->is_ordered) return 0;

    for (size_t index = find_segment(download, start); index < download->count; index++) {
        const segment *needed = &download->segments[index];
        if (get_start(&needed->rows) >= end) break;
        if (needed->mark && needed->mark <= download->queue.completed_count) continue;

        if (!needed->mark && has_capacity(mirror, download, TUTTI_QUEUE_DEPTH))
            start_copies(mirror, download, index, download->count);
        uintptr_t missing = MAX(get_start(&needed->rows), start);
        return missing + (uintptr_t)mirror->offset - (uintptr_t)address;
    }
    return bytes;
}

void tutti_mirror_commit(tutti_mirror *mirror, const char *address, size_t bytes)
{
    transfer *upload = &mirror->upload;
    uintptr_t start, end;
    if (!upload->is_ordered || !clip_range(mirror, address, bytes, &start, &end)) return;

    for (size_t index = find_segment(upload, start); index < upload->count; index++) {
        segment *written = &upload->segments[index];
        if (get_start(&written->rows) >= end) break;
        written->committed_bytes += MIN(get_end(&written->rows), end) - MAX(get_start(&written->rows), start);
        TUTTI_ASSERT(written->committed_bytes <= written->rows.row_bytes);
        if (written->committed_bytes < written->rows.row_bytes) continue;

        /* A segment that finds the queue full is uploaded at the end. */
        if (!has_capacity(mirror, upload, TUTTI_QUEUE_DEPTH)) tutti_queue_poll(&upload->queue);
        if (has_capacity(mirror, upload, TUTTI_QUEUE_DEPTH)) start_copies(mirror, upload, index, index + 1);
    }
}

/* Bytes that the call left unchanged are uploaded too, so they must have arrived first. */
bool tutti_mirror_finish(tutti_mirror *mirror)
{
    tutti_mirror_advance(mirror);
    if (tutti_mirror_is_downloaded(mirror)) {
        tutti_queue_poll(&mirror->upload.queue);
        start_in_order(mirror, &mirror->upload, TUTTI_QUEUE_DEPTH);
    }
    return mirror->upload.queue.fault->function || (is_complete(&mirror->download) && is_complete(&mirror->upload));
}
