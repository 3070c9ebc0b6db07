/* Translating a step's region to the host addresses that mirrors use. */
#include "engine/mirrored.h"

#include "engine/stream.h"
#include "util/assertion.h"

void tutti_mirrors_advance(tutti_mirrors *mirrors)
{
    for (int i = 0; i < TUTTI_MAX_MIRRORS; i++)
        if (mirrors->items[i]) tutti_mirror_advance(mirrors->items[i]);
}

bool tutti_mirrors_are_downloaded(const tutti_mirrors *mirrors)
{
    for (int i = 0; i < TUTTI_MAX_MIRRORS; i++)
        if (mirrors->items[i] && !tutti_mirror_is_downloaded(mirrors->items[i])) return false;
    return true;
}

size_t tutti_mirrors_fetch(tutti_mirrors *mirrors, tutti_span span)
{
    TUTTI_ASSERT(!span.typemap);
    size_t available_bytes = span.bytes;
    for (int i = 0; i < TUTTI_MAX_MIRRORS; i++)
        if (mirrors->items[i]) available_bytes = tutti_mirror_fetch(mirrors->items[i], span.address, available_bytes);
    return available_bytes;
}

void tutti_mirrors_commit(tutti_mirrors *mirrors, tutti_span span)
{
    TUTTI_ASSERT(!span.typemap);
    for (int i = 0; i < TUTTI_MAX_MIRRORS; i++)
        if (mirrors->items[i]) tutti_mirror_commit(mirrors->items[i], span.address, span.bytes);
}

/* No event announces a download, so the execution retries all steps until the last one has completed. */
void tutti_mirrored_poll(tutti_execution *execution)
{
    tutti_mirrors *mirrors = execution->binding.mirrors;
    bool was_downloading = !tutti_mirrors_are_downloaded(mirrors);
    tutti_mirrors_advance(mirrors);
    if (mirrors->fault.function) tutti_execution_record_error(execution, MPI_ERR_OTHER);
    if (!was_downloading) return;

    execution->needs_retry = true;
    for (int step_index = 0; step_index < execution->binding.schedule->step_count; step_index++)
        if (tutti_execution_get_step(execution, step_index)->action == TUTTI_COPY)
            tutti_step_wake(execution, step_index);
}

/* The first byte from `start` on that waits for a download, or `end`. Both count from `offset` in the view. */
static size_t fetch_range(tutti_mirrors *mirrors, const tutti_buffer_view *view, size_t offset, size_t start,
                          size_t end)
{
    while (start < end) {
        tutti_span span = tutti_view_find(view, offset + start, end - start);
        TUTTI_ASSERT(span.bytes > 0);
        size_t available_bytes = tutti_mirrors_fetch(mirrors, span);
        start += available_bytes;
        if (available_bytes < span.bytes) return start;
    }
    return end;
}

/* A step must not write bytes either before their download has completed. */
size_t tutti_mirrored_limit_ready_bytes(tutti_execution *execution, int step_index, size_t ready_bytes)
{
    const tutti_binding *binding = &execution->binding;
    if (tutti_mirrors_are_downloaded(binding->mirrors)) return ready_bytes;

    const tutti_step *step = tutti_execution_get_step(execution, step_index);
    size_t done_bytes = execution->steps[step_index].done_bytes;
    size_t end = MIN(ready_bytes, step->region.bytes);
    size_t limit =
        fetch_range(binding->mirrors, tutti_step_get_source_view(binding, step), step->region.offset, done_bytes, end);
    limit = fetch_range(binding->mirrors, &binding->views[step->region.buffer], step->region.offset, done_bytes, limit);
    if (step->action == TUTTI_COPY)
        limit = fetch_range(binding->mirrors, &binding->views[step->source], step->source_offset, done_bytes, limit);
    if (limit == end) return ready_bytes;

    execution->needs_retry = true;
    return MAX(limit - limit % binding->element_bytes, done_bytes);
}

static bool is_written_later(const tutti_schedule *schedule, int step_index, size_t start, size_t end)
{
    if (!schedule->steps[step_index].dependent_count) return false;

    for (int later = step_index + 1; later < schedule->step_count; later++) {
        const tutti_step *step = &schedule->steps[later];
        bool writes = step->action != TUTTI_SEND && step->region.buffer == TUTTI_OUTPUT;
        if (writes && step->region.offset < end && start < step->region.offset + step->region.bytes) return true;
    }
    return false;
}

void tutti_mirrored_commit_step(const tutti_execution *execution, int step_index, size_t bytes)
{
    const tutti_binding *binding = &execution->binding;
    const tutti_step *step = tutti_execution_get_step(execution, step_index);
    if (!binding->mirrors->steps_commit || step->action == TUTTI_SEND || step->region.buffer != TUTTI_OUTPUT) return;
    TUTTI_ASSERT(!binding->term_buffer);

    size_t done_bytes = execution->steps[step_index].done_bytes;
    size_t start = step->region.offset + done_bytes;
    size_t end = step->region.offset + MIN(done_bytes + bytes, step->region.bytes);
    if (is_written_later(binding->schedule, step_index, start, end)) return;

    while (start < end) {
        tutti_span span = tutti_view_find(&binding->views[TUTTI_OUTPUT], start, end - start);
        tutti_mirrors_commit(binding->mirrors, span);
        start += span.bytes;
    }
}
