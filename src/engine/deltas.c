/* Results that return as deltas. If few ranks contribute to each element of an Allreduce, a result often equals the
 * operand that its receiver has sent. The sender then keeps that operand, and sends the XOR of the two, whose runs of
 * zeros the channel omits. So each nonzero term crosses a link once, as in an Allgather, whoever owns its element.
 *
 * The sender decides alone for each stream, and says so in the first packet. The receiver needs no copy, because its
 * operand stays in place until the result replaces it. */
#include "engine/stream.h"

#include "transport/buffer_pool.h"
#include "transport/zero_runs.h"
#include "util/assertion.h"

/* Of the operands that one execution keeps. */
constexpr size_t MAX_RETAINED_BYTES = 4 << 20;

static void compute_xor(char *output, const char *left, const char *right, size_t bytes)
{
    tutti_kernel_set_get(tutti_instruction_set_detect())->bitwise[TUTTI_KERNEL_XOR](output, left, right, bytes);
}

static bool returns_results(const tutti_execution *execution, const tutti_stream_state *stream)
{
    if (!stream->is_send || stream->is_intra_host) return false;

    for (int index = stream->first_step; index >= 0; index = tutti_execution_get_step(execution, index)->next) {
        int mirror_index = tutti_execution_get_step(execution, index)->mirror - 1;
        if (mirror_index < 0 || mirror_index > index) return false;
    }
    return true;
}

/* A result can equal a peer's operand only where this rank's own terms are zero. */
bool tutti_deltas_are_worthwhile(const tutti_binding *binding, int world_peer, size_t result_bytes)
{
    if (!binding->kernel) return false;

    tutti_span terms = binding->views[TUTTI_INPUT].extents[0].span;
    return tutti_zero_runs_should_send_deltas(terms.address, terms.bytes, result_bytes,
                                              tutti_channel_get_path_rate(world_peer));
}

void tutti_deltas_prepare(tutti_execution *execution)
{
    const tutti_binding *binding = &execution->binding;
    execution->retained_operands = nullptr;
    if (!execution->has_remote_peer || !binding->kernel || binding->mirrors || binding->progress) return;

    size_t total_bytes = 0;
    for (int i = 0; i < binding->schedule->stream_count; i++) {
        tutti_stream_state *stream = &execution->streams[i];
        stream->has_deltas = returns_results(execution, stream) && total_bytes + stream->length <= MAX_RETAINED_BYTES &&
                             tutti_deltas_are_worthwhile(binding, stream->world_peer, stream->length);
        if (stream->has_deltas) total_bytes += stream->length;
    }
    if (total_bytes == 0) return;

    execution->retained_operands = tutti_pool_allocate(total_bytes);
    char *next = execution->retained_operands;
    for (int i = 0; i < binding->schedule->step_count; i++) {
        const tutti_step *step = tutti_execution_get_step(execution, i);
        if (step->stream < 0 || !execution->streams[step->stream].has_deltas) continue;

        execution->streams[step->stream].has_deltas = next != nullptr;
        if (!next) continue;

        execution->steps[step->mirror - 1].retained_operand = next;
        next += step->region.bytes;
    }
}

void tutti_deltas_encode(const tutti_execution *execution, int step_index, size_t offset, char *results, size_t bytes)
{
    const tutti_step_state *receive = &execution->steps[tutti_execution_get_step(execution, step_index)->mirror - 1];
    TUTTI_ASSERT(receive->retained_operand && offset + bytes <= receive->done_bytes);
    compute_xor(results, results, receive->retained_operand + offset, bytes);
}

void tutti_deltas_decode(const tutti_execution *execution, int step_index, size_t offset, const char *deltas,
                         size_t bytes)
{
    const tutti_binding *binding = &execution->binding;
    const tutti_step *step = tutti_execution_get_step(execution, step_index);
    TUTTI_ASSERT(step->mirror > 0 && step->mirror - 1 < step_index);

    const tutti_step *send = tutti_execution_get_step(execution, step->mirror - 1);
    const tutti_buffer_view *operand_view = tutti_step_get_source_view(binding, send);
    for (size_t done_bytes = 0; done_bytes < bytes;) {
        size_t view_offset = step->region.offset + offset + done_bytes;
        tutti_span result = tutti_view_find(&binding->views[step->region.buffer], view_offset, bytes - done_bytes);
        tutti_span operand = tutti_view_find(operand_view, view_offset, result.bytes);
        compute_xor(result.address, operand.address, deltas + done_bytes, operand.bytes);
        done_bytes += operand.bytes;
    }
}
