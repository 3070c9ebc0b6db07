/* Copies and events on CUDA streams. */
#include "device/context.h"
#include "util/assertion.h"

static tutti_cuda_rectangle describe_rectangle(const char *address, size_t pitch)
{
    return (tutti_cuda_rectangle){.memory_type = TUTTI_CUDA_MEMORY_UNIFIED, .address = address, .pitch = pitch};
}

void tutti_queue_copy(tutti_queue *queue, char *destination, tutti_rows source)
{
    TUTTI_IN_CONTEXT(queue->device, queue->fault);
    if (!was_pushed) return;
    void *stream = tutti_context_get_stream(queue->device, queue->stream, queue->fault);

    /* The driver may refuse a pitch that cuMemAllocPitch did not choose, and refuses any above a limit. */
    if (source.row_count > 1 && !queue->fault->function) {
        tutti_cuda_copy_2d copy = {describe_rectangle(source.address, source.pitch),
                                   describe_rectangle(destination, source.pitch), source.row_bytes, source.row_count};
        if (tutti_cuda.cuMemcpy2DAsync(&copy, stream) == TUTTI_CUDA_SUCCESS) return;
    }
    for (size_t row = 0; row < source.row_count; row++) {
        size_t offset = row * source.pitch;
        char *row_destination = destination + offset;
        if (!TUTTI_CUDA_CALL(queue->fault, cuMemcpyAsync, row_destination, source.address + offset, source.row_bytes,
                             stream))
            break;
    }
}

static void *acquire_event(tutti_device *device, tutti_fault *fault)
{
    if (device->idle_event_count > 0) {
        device->idle_event_count--;
        return device->idle_events[device->idle_event_count];
    }

    void *event;
    return TUTTI_CUDA_CALL(fault, cuEventCreate, &event, TUTTI_CUDA_EVENT_DISABLE_TIMING) ? event : nullptr;
}

static void release_event(tutti_device *device, void *event)
{
    size_t count = device->idle_event_count + 1;
    if (!tutti_reserve(&device->idle_events, &device->idle_event_capacity, count, sizeof event)) return;

    device->idle_events[count - 1] = event;
    device->idle_event_count = count;
}

uint64_t tutti_queue_mark(tutti_queue *queue)
{
    TUTTI_IN_CONTEXT(queue->device, queue->fault);
    if (!was_pushed) return UINT64_MAX;
    TUTTI_ASSERT(tutti_queue_count_pending(queue) < TUTTI_QUEUE_DEPTH);

    void *stream = tutti_context_get_stream(queue->device, queue->stream, queue->fault);
    void *event = acquire_event(queue->device, queue->fault);
    if (!TUTTI_CUDA_CALL(queue->fault, cuEventRecord, event, stream)) return UINT64_MAX;

    queue->events[queue->marked_count % TUTTI_QUEUE_DEPTH] = event;
    queue->marked_count++;
    return queue->marked_count;
}

void tutti_queue_mark_if_busy(tutti_queue *queue)
{
    TUTTI_IN_CONTEXT(queue->device, queue->fault);
    if (!was_pushed) return;

    void *stream = tutti_context_get_stream(queue->device, queue->stream, queue->fault);
    if (tutti_cuda.cuStreamQuery(stream) != TUTTI_CUDA_SUCCESS) tutti_queue_mark(queue);
}

bool tutti_queue_poll(tutti_queue *queue)
{
    if (!tutti_queue_count_pending(queue)) return true;

    TUTTI_IN_CONTEXT(queue->device, queue->fault);
    while (was_pushed && tutti_queue_count_pending(queue)) {
        void *event = queue->events[queue->completed_count % TUTTI_QUEUE_DEPTH];
        int code = tutti_cuda.cuEventQuery(event);
        if (code == TUTTI_CUDA_NOT_READY) return false;
        if (!tutti_fault_check(queue->fault, "cuEventQuery", code)) break;

        release_event(queue->device, event);
        queue->completed_count++;
    }
    return true;
}
