/* Asynchronous work on a device. A queue is one user's share of a stream, and numbers its work so that completion can
 * be polled. No function here waits for the device, and none is thread-safe. */
#pragma once

#include "device/driver.h"

typedef struct tutti_device tutti_device;

/* tutti's resources in the context of `location`, which last until the process exits. On failure, sets `fault` and
 * returns nullptr. Every function that is given a `fault` which is set does nothing, and accepts such a device. */
tutti_device *tutti_device_get(tutti_location location, tutti_fault *fault);

typedef enum {
    TUTTI_STREAM_DOWNLOAD,
    TUTTI_STREAM_UPLOAD,
    TUTTI_STREAM_COMPUTE,
    TUTTI_STREAM_DEFAULT, /* the program's legacy default stream */
    TUTTI_STREAM_KINDS,
} tutti_stream_kind;

/* `row_count` rows of `row_bytes` bytes each, whose starts are `pitch` bytes apart. */
typedef struct {
    char *address;
    size_t row_bytes, row_count, pitch;
} tutti_rows;

constexpr unsigned TUTTI_QUEUE_DEPTH = 16;

/* The user initialises the first three members, and zeroes the others. */
typedef struct {
    tutti_device *device;
    tutti_stream_kind stream;
    tutti_fault *fault;
    uint64_t marked_count, completed_count;
    void *events[TUTTI_QUEUE_DEPTH];
} tutti_queue;

/* Copies `source` to rows of the same shape at `destination`. Either may be in any kind of memory. */
void tutti_queue_copy(tutti_queue *queue, char *destination, tutti_rows source);

/* Marks the end of the work so far, and returns the `completed_count` from which that work is complete.
 * Fewer than TUTTI_QUEUE_DEPTH marks may be pending. */
uint64_t tutti_queue_mark(tutti_queue *queue);

/* Marks the work that the program has put in the queue's stream, if there is any. */
void tutti_queue_mark_if_busy(tutti_queue *queue);

/* Updates `completed_count`. Returns whether there is nothing more to wait for: no mark is pending, or a fault is set.
 */
bool tutti_queue_poll(tutti_queue *queue);

static inline unsigned tutti_queue_count_pending(const tutti_queue *queue)
{
    return (unsigned)(queue->marked_count - queue->completed_count);
}
