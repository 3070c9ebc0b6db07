/* Turning a bound schedule into the fast path's list. */
#include "engine/fast_path.h"

#include "engine/shared_segments.h"
#include "engine/stream.h"

#include <stdlib.h>

typedef struct {
    tutti_fast_path *path;
    tutti_binding binding; /* with a view of `scratch` */
    char *scratch;         /* nullptr if the call needs none, or too much */
    bool is_recorded[TUTTI_FAST_PATH_MAX_STEPS];
} recorder;

/* Returns the address that `region` has in every run, or nullptr if there is none. */
static char *get_stable_address(recorder *state, const tutti_buffer_view *view, tutti_region region)
{
    tutti_span span = tutti_view_find(view, region.offset, region.bytes);
    if (span.typemap || span.bytes < region.bytes) return nullptr;

    const tutti_binding *binding = &state->binding;
    uintptr_t temporary_offset = (uintptr_t)span.address - (uintptr_t)binding->temporary.address;
    if (temporary_offset >= binding->temporary.bytes) return span.address;
    return state->scratch ? state->scratch + binding->schedule->scratch_bytes + temporary_offset : nullptr;
}

/* Sets the addresses of `recorded` for the whole of `step`. Returns false if one is not stable. */
static bool find_addresses(recorder *state, const tutti_step *step, tutti_fast_path_step *recorded)
{
    const tutti_binding *binding = &state->binding;
    const tutti_buffer_view *previous_view = tutti_step_get_source_view(binding, step);
    if (step->action == TUTTI_SEND) {
        recorded->source = get_stable_address(state, previous_view, step->region);
        return recorded->source;
    }

    if (step->action == TUTTI_COPY) {
        tutti_region source = {step->source, step->source_offset, step->region.bytes};
        recorded->source = get_stable_address(state, &binding->views[source.buffer], source);
        if (!recorded->source) return false;
    }
    if (step->action == TUTTI_RECEIVE_REDUCE || step->combines) {
        recorded->operand = get_stable_address(state, previous_view, step->region);
        if (!recorded->operand) return false;
    }
    recorded->destination = get_stable_address(state, &binding->views[step->region.buffer], step->region);
    return recorded->destination;
}

/* The next two return the length of the step's packets, or zero if it is not eligible. */

static size_t get_ring_packet_bytes(const tutti_binding *binding, const tutti_step *step)
{
    size_t bytes = step->region.bytes;
    if (bytes > tutti_intra_host_get_window_bytes()) return 0;

    /* The list runs step by step, so it could not forward a step's segments as they arrive. */
    size_t segment_bytes = tutti_intra_host_get_segment_bytes(bytes, binding->element_bytes);
    bool forwards = step->action == TUTTI_SEND && step->wait_count > 0;
    return forwards && segment_bytes < bytes ? 0 : segment_bytes;
}

static size_t get_network_packet_bytes(const tutti_binding *binding, const tutti_step *step)
{
    const tutti_schedule *schedule = binding->schedule;
    size_t bytes = step->region.bytes;
    if (bytes > schedule->inline_bytes || bytes > tutti_step_get_segment_bytes(schedule, step)) return 0;
    if (step->pace.credit > 0 || step->pace.seconds_per_byte > 0) return 0;
    if (tutti_is_near_eager_limit(bytes) && binding->may_run_ahead) return 0;

    int world_peer = binding->world_ranks[step->peer];
    return step->mirror > 0 && tutti_deltas_are_worthwhile(binding, world_peer, bytes) ? 0 : bytes;
}

static tutti_packet create_header(const tutti_binding *binding, const tutti_step *step, size_t offset, size_t bytes)
{
    bool is_first = offset == 0;
    return (tutti_packet){
        .position = is_first ? step->region.bytes : offset,
        .digest = binding->digest,
        .source = step->action == TUTTI_SEND ? binding->rank : step->peer,
        .segment_bytes = (uint32_t)tutti_step_get_segment_bytes(binding->schedule, step),
        .bytes = (uint32_t)bytes,
        .kind = is_first ? TUTTI_PACKET_OPEN : TUTTI_PACKET_DATA,
        .phase = (uint8_t)step->phase,
        .is_charged = is_first && tutti_binding_is_charged(binding, step),
    };
}

static bool append_step(tutti_fast_path *path, const tutti_fast_path_step *recorded)
{
    if (path->step_count == TUTTI_FAST_PATH_MAX_STEPS) return false;

    path->steps[path->step_count] = *recorded;
    path->step_count++;
    return true;
}

/* `recorded` has the addresses of the whole `step`. */
static bool record_packets(recorder *state, const tutti_step *step, tutti_fast_path_step recorded)
{
    const tutti_binding *binding = &state->binding;
    recorded.peer = step->peer;
    recorded.world_peer = binding->world_ranks[step->peer];
    bool is_remote = !tutti_channel_shares_memory(recorded.world_peer);
    recorded.ring_index = is_remote ? -1 : tutti_ring_of_rank[recorded.world_peer];
    if (is_remote) state->path->has_remote_peer = true;

    size_t packet_bytes = is_remote ? get_network_packet_bytes(binding, step) : get_ring_packet_bytes(binding, step);
    if (packet_bytes == 0 || step->next >= 0) return false;

    for (size_t offset = 0; offset < step->region.bytes; offset += packet_bytes) {
        tutti_fast_path_step packet = recorded;
        packet.header = create_header(binding, step, offset, MIN(packet_bytes, step->region.bytes - offset));
        packet.offset = (uint32_t)offset;
        packet.record_bytes = (uint32_t)tutti_packet_get_size(&packet.header);
        if (!is_remote && tutti_step_shares_segment(step, packet.header.bytes))
            packet.first_shared_step = recorded.step_index - step->share_index;

        if (packet.destination) packet.destination += offset;
        if (packet.source) packet.source += offset;
        if (packet.operand) packet.operand += offset;
        if (!append_step(state->path, &packet)) return false;
    }
    return true;
}

/* Returns false if the step is not eligible, or the list is full. */
static bool record_step(recorder *state, int step_index)
{
    if (state->is_recorded[step_index]) return true;
    state->is_recorded[step_index] = true;

    const tutti_step *step = &state->binding.schedule->steps[step_index];
    tutti_fast_path_step recorded = {.action = step->action, .step_index = step_index, .first_shared_step = -1};
    if (step->region.bytes == 0 || !find_addresses(state, step, &recorded)) return false;
    if (step->action != TUTTI_COPY) return record_packets(state, step, recorded);

    recorded.header.bytes = (uint32_t)step->region.bytes;
    return append_step(state->path, &recorded);
}

/* Records a step after those that it waits for, directly or not, which keep their order. */
static bool record_with_dependencies(recorder *state, int last_index)
{
    const tutti_schedule *schedule = state->binding.schedule;
    bool is_needed[TUTTI_FAST_PATH_MAX_STEPS] = {};
    is_needed[last_index] = true;
    for (int index = last_index; index >= 0; index--) {
        const tutti_step *step = &schedule->steps[index];
        for (int i = 0; is_needed[index] && i < step->wait_count; i++)
            is_needed[schedule->waits[step->first_wait + i].step] = true;
    }

    for (int index = 0; index <= last_index; index++)
        if (is_needed[index] && !record_step(state, index)) return false;
    return true;
}

/* Peers wait for the sends, so each comes as early as it can, and those without dependencies come first. */
static bool record_steps(recorder *state)
{
    const tutti_step *steps = state->binding.schedule->steps;
    int step_count = state->binding.schedule->step_count;
    for (int i = 0; i < step_count; i++)
        if (steps[i].action == TUTTI_SEND && steps[i].wait_count == 0 && !record_step(state, i)) return false;
    for (int i = 0; i < step_count; i++)
        if (steps[i].action == TUTTI_SEND && !record_with_dependencies(state, i)) return false;
    for (int i = 0; i < step_count; i++)
        if (!record_step(state, i)) return false;
    return true;
}

void tutti_fast_path_record(tutti_fast_path *path, const tutti_binding *binding, char **scratch)
{
    const tutti_schedule *schedule = binding->schedule;
    path->step_count = 0;
    if (schedule->step_count > TUTTI_FAST_PATH_MAX_STEPS) return;

    recorder state = {.path = path, .binding = *binding};
    size_t scratch_bytes = schedule->scratch_bytes + binding->temporary.bytes;
    if (scratch_bytes > 0 && scratch_bytes <= TUTTI_FAST_PATH_SCRATCH_BYTES) {
        if (!*scratch) *scratch = aligned_alloc(TUTTI_CACHE_LINE_BYTES, TUTTI_FAST_PATH_SCRATCH_BYTES);
        state.scratch = *scratch;
    }
    if (schedule->scratch_bytes > 0 && !state.scratch) return;

    tutti_view_extent extent = {tutti_span_from_address(state.scratch, schedule->scratch_bytes),
                                schedule->scratch_bytes};
    state.binding.views[TUTTI_SCRATCH] = (tutti_buffer_view){&extent, 1};
    path->rank = binding->rank;
    path->has_remote_peer = false;
    path->kernel = binding->kernel;
    path->scratch = state.scratch;
    if (!record_steps(&state)) path->step_count = 0;
}
