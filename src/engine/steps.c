/* The dependencies between steps, and moving a step's bytes to and from its buffers. */
#include "engine/stream.h"

#include "engine/mirrored.h"
#include "transport/buffer_pool.h"
#include "transport/nontemporal_copy.h"
#include "util/assertion.h"

#include <string.h>

void tutti_step_wake(tutti_execution *execution, int step_index)
{
    int stream_index = tutti_execution_get_step(execution, step_index)->stream;
    if (stream_index >= 0) step_index = execution->streams[stream_index].first_step;
    if (execution->steps[step_index].is_ready) return;

    execution->steps[step_index].is_ready = true;
    execution->ready_steps[execution->ready_count] = step_index;
    execution->ready_count++;
}

size_t tutti_step_get_ready_bytes(tutti_execution *execution, int step_index)
{
    const tutti_step *step = tutti_execution_get_step(execution, step_index);
    tutti_step_state *state = &execution->steps[step_index];
    size_t ready_bytes = state->bytes;
    for (int i = state->satisfied_wait_count; i < step->wait_count; i++) {
        const tutti_wait *wait = &execution->binding.schedule->waits[step->first_wait + i];
        if (wait->from >= ready_bytes) break;

        size_t satisfied_bytes = MAX(execution->steps[wait->step].done_bytes, wait->offset) - wait->offset;
        if (wait->from + satisfied_bytes < wait->to)
            ready_bytes = MIN(ready_bytes, wait->from + satisfied_bytes);
        else if (i == state->satisfied_wait_count)
            state->satisfied_wait_count++;
    }

    if (execution->binding.mirrors) return tutti_mirrored_limit_ready_bytes(execution, step_index, ready_bytes);
    return ready_bytes;
}

void tutti_step_add_done_bytes(tutti_execution *execution, int step_index, size_t bytes)
{
    if (execution->binding.mirrors) tutti_mirrored_commit_step(execution, step_index, bytes);

    tutti_step_state *state = &execution->steps[step_index];
    state->done_bytes += bytes;
    if (state->done_bytes == state->bytes) execution->unfinished_count--;

    /* The send of a partial sum may be waiting for this result; see tutti_stream_is_ahead. */
    const tutti_schedule *schedule = execution->binding.schedule;
    const tutti_step *step = &schedule->steps[step_index];
    if (schedule->lead_bytes > 0 && step->action == TUTTI_RECEIVE && step->mirror > 0)
        tutti_step_wake(execution, step->mirror - 1);

    /* The first dependent step ends up on top of the stack, so children are served in the planned order. */
    for (int i = step->dependent_count - 1; i >= 0; i--)
        tutti_step_wake(execution, schedule->dependents[step->first_dependent + i]);
}

const tutti_buffer_view *tutti_step_get_source_view(const tutti_binding *binding, const tutti_step *step)
{
    bool has_separate_input = binding->kernel && !binding->is_in_place;
    bool overwrites = step->action == TUTTI_RECEIVE || (step->action == TUTTI_COPY && !step->combines);
    bool is_in_input = has_separate_input && step->is_unwritten && !overwrites;
    return &binding->views[is_in_input ? TUTTI_INPUT : step->region.buffer];
}

static char *get_terms(const tutti_binding *binding, const tutti_step *step, int rank)
{
    return binding->term_buffer->terms + rank * step->region.bytes;
}

bool tutti_term_buffer_prepare(tutti_execution *execution)
{
    const tutti_binding *binding = &execution->binding;
    tutti_term_buffer *term_buffer = binding->term_buffer;
    const tutti_step *first_step = nullptr;
    term_buffer->last_step = -1;
    for (int i = 0; i < binding->schedule->step_count; i++) {
        const tutti_step *step = tutti_execution_get_step(execution, i);
        if (step->action != TUTTI_RECEIVE_REDUCE) continue;

        if (!first_step) first_step = step;
        term_buffer->last_step = i;
    }
    if (!first_step) return true;

    tutti_region region = first_step->region;
    tutti_pool_free(term_buffer->terms);
    term_buffer->terms = tutti_pool_allocate(term_buffer->term_count * region.bytes);
    if (!term_buffer->terms) return false;

    tutti_span local_terms = tutti_span_from_address(get_terms(binding, first_step, binding->rank), region.bytes);
    tutti_view_read(tutti_step_get_source_view(binding, first_step), region.offset, local_terms);
    return true;
}

char *tutti_step_get_direct_address(const tutti_execution *execution, int step_index, size_t offset, size_t bytes)
{
    const tutti_binding *binding = &execution->binding;
    const tutti_step *step = tutti_execution_get_step(execution, step_index);
    bool reduces = step->action == TUTTI_RECEIVE_REDUCE;
    if (reduces && binding->term_buffer) return get_terms(binding, step, step->peer) + offset;
    if (offset + bytes > step->region.bytes || execution->streams[step->stream].has_deltas) return nullptr;

    /* A reduction can receive into its region only while the local operand is still in TUTTI_INPUT. */
    const tutti_buffer_view *source_view = tutti_step_get_source_view(binding, step);
    const tutti_buffer_view *region_view = &binding->views[step->region.buffer];
    if (reduces && source_view == region_view) return nullptr;

    const tutti_buffer_view *view = step->action == TUTTI_SEND ? source_view : region_view;
    tutti_span span = tutti_view_find(view, step->region.offset + offset, bytes);
    bool is_contiguous = !span.typemap && span.bytes == bytes;
    return is_contiguous ? span.address : nullptr;
}

void tutti_step_read(const tutti_execution *execution, int step_index, size_t offset, char *destination, size_t bytes)
{
    const tutti_step *step = tutti_execution_get_step(execution, step_index);
    const tutti_buffer_view *view = tutti_step_get_source_view(&execution->binding, step);
    tutti_view_read(view, step->region.offset + offset, tutti_span_from_address(destination, bytes));
    if (execution->streams[step->stream].has_deltas)
        tutti_deltas_encode(execution, step_index, offset, destination, bytes);
}

/* In the next three functions, `offset` counts from the start of the step's region. */

/* Each step waits for the previous one, so the last step has all terms of its range. */
static void store_terms(const tutti_binding *binding, int step_index, size_t offset, const char *source, size_t bytes)
{
    const tutti_step *step = &binding->schedule->steps[step_index];
    const tutti_term_buffer *term_buffer = binding->term_buffer;
    tutti_span terms = tutti_span_from_address(get_terms(binding, step, step->peer) + offset, bytes);
    tutti_span_copy(terms, tutti_span_from_address(source, bytes));
    if (step_index != term_buffer->last_step) return;

    char *sums = tutti_view_find(&binding->views[TUTTI_OUTPUT], step->region.offset + offset, bytes).address;
    const char *first_terms = term_buffer->terms + offset;
    size_t stride = step->region.bytes;
    tutti_fixed_point_sum(term_buffer->fixed_point, sums, first_terms, stride, term_buffer->term_count, bytes);
}

static void reduce_bytes(const tutti_binding *binding, const tutti_step *step, size_t offset, const char *source,
                         size_t bytes)
{
    const tutti_buffer_view *source_view = tutti_step_get_source_view(binding, step);
    for (size_t done_bytes = 0; done_bytes < bytes;) {
        size_t view_offset = step->region.offset + offset + done_bytes;
        tutti_span result = tutti_view_find(&binding->views[step->region.buffer], view_offset, bytes - done_bytes);
        tutti_span operand = tutti_view_find(source_view, view_offset, result.bytes);
        binding->kernel(result.address, operand.address, source + done_bytes, operand.bytes);
        done_bytes += operand.bytes;
    }
}

static void store_bytes(const tutti_binding *binding, const tutti_step *step, size_t offset, const char *source,
                        size_t bytes)
{
    if (bytes == 0) return;

    const tutti_buffer_view *view = &binding->views[step->region.buffer];
    size_t view_offset = step->region.offset + offset;
    tutti_span destination = tutti_view_find(view, view_offset, bytes);
    if (destination.typemap || destination.bytes < bytes) {
        tutti_view_write(view, view_offset, tutti_span_from_address(source, bytes));
        return;
    }
    if (destination.address == source) return;

    /* Bytes that another step forwards must stay in the cache. */
    size_t buffer_bytes = view->extents[view->extent_count - 1].end;
    if (step->dependent_count == 0 && tutti_exceeds_cache_share(buffer_bytes, tutti_ring_get_count()))
        tutti_copy_nontemporal(destination.address, source, bytes);
    else
        memcpy(destination.address, source, bytes);
}

void tutti_step_write(tutti_execution *execution, int step_index, const char *source, size_t bytes)
{
    const tutti_binding *binding = &execution->binding;
    const tutti_step *step = tutti_execution_get_step(execution, step_index);
    TUTTI_ASSERT(step->action == TUTTI_RECEIVE || step->action == TUTTI_RECEIVE_REDUCE);

    /* In an open-ended schedule, the bytes beyond the region are dropped. */
    size_t offset = execution->steps[step_index].done_bytes;
    size_t capacity = step->region.bytes - MIN(offset, step->region.bytes);
    char *retained_operand = execution->steps[step_index].retained_operand;
    if (retained_operand) memcpy(retained_operand + offset, source, bytes);

    if (execution->streams[step->stream].has_deltas)
        tutti_deltas_decode(execution, step_index, offset, source, bytes);
    else if (step->action == TUTTI_RECEIVE)
        store_bytes(binding, step, offset, source, MIN(bytes, capacity));
    else if (binding->term_buffer)
        store_terms(binding, step_index, offset, source, bytes);
    else if (binding->segment_reducer)
        binding->segment_reducer->reduce(binding->segment_reducer->context, offset, source, bytes);
    else
        reduce_bytes(binding, step, offset, source, MIN(bytes, capacity));

    tutti_step_add_done_bytes(execution, step_index, bytes);
}

void tutti_step_copy(tutti_execution *execution, int step_index)
{
    const tutti_buffer_view *views = execution->binding.views;
    const tutti_step *step = tutti_execution_get_step(execution, step_index);
    size_t start = execution->steps[step_index].done_bytes;
    size_t end = tutti_step_get_ready_bytes(execution, step_index);
    if (end <= start) return;

    for (size_t offset = start; offset < end;) {
        tutti_span source = tutti_view_find(&views[step->source], step->source_offset + offset, end - offset);
        if (step->combines)
            reduce_bytes(&execution->binding, step, offset, source.address, source.bytes);
        else
            tutti_view_write(&views[step->region.buffer], step->region.offset + offset, source);
        offset += source.bytes;
    }
    tutti_step_add_done_bytes(execution, step_index, end - start);
}
