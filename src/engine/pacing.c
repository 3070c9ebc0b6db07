/* Holding segments back until their send time has come or their receiver has granted them. */
#include "engine/stream.h"

/* The budget is 1, plus a tolerance for rounding. */
constexpr double GRANT_BUDGET = 1.001;

void tutti_pacing_start(tutti_execution *execution)
{
    if (execution->is_paced) return;

    execution->is_paced = true;
    execution->start_time = tutti_now();
}

/* Without the limit, a rank that returns from other work would send all overdue segments in one burst. */
void tutti_pacing_update_clock(tutti_execution *execution)
{
    double gap_seconds = tutti_now() - execution->start_time - execution->elapsed_seconds;
    double limit_seconds = execution->binding.schedule->max_catch_up_seconds;
    double skipped_seconds = limit_seconds > 0 ? MAX(gap_seconds - limit_seconds, 0) : 0;
    execution->start_time += skipped_seconds;
    execution->elapsed_seconds += gap_seconds - skipped_seconds;
}

static const tutti_pace *get_pace(const tutti_stream_state *stream)
{
    return &tutti_execution_get_step(stream->execution, stream->first_step)->pace;
}

/* Of the stream's next segment, in seconds since the execution's `start_time`. */
static double get_send_time(const tutti_stream_state *stream)
{
    const tutti_pace *pace = get_pace(stream);
    return pace->delay_seconds + (double)stream->position * pace->seconds_per_byte;
}

bool tutti_pacing_admit_segment(tutti_stream_state *stream)
{
    double elapsed_seconds = stream->execution->elapsed_seconds;
    if (stream->is_send && elapsed_seconds < get_send_time(stream)) return false;
    if (!stream->needs_grants) return true;

    double timeout_seconds = get_pace(stream)->grant_timeout_seconds;
    bool has_timed_out = stream->is_send && timeout_seconds > 0 && elapsed_seconds >= timeout_seconds;
    if (stream->grant_count <= 0 && !has_timed_out) return false;

    stream->grant_count--;
    if (!stream->is_send) tutti_stream_send_header(stream, TUTTI_PACKET_GRANT);
    return true;
}

/* The sender is busy elsewhere, so its grants do not count against the budget. */
static bool has_expired_grant(const tutti_stream_state *stream)
{
    const tutti_execution *execution = stream->execution;
    double inactive_seconds = execution->elapsed_seconds - stream->activity_seconds;
    return stream->in_flight_count > 0 && inactive_seconds > execution->binding.schedule->grant_expiry_seconds;
}

/* The stream with the most remaining bytes is granted first. */
tutti_stream_state *tutti_pacing_find_next_grant(tutti_execution *execution)
{
    tutti_stream_state *best = nullptr;
    size_t best_bytes = 0;
    double spent_budget = 0;
    for (int i = 0; i < execution->binding.schedule->stream_count; i++) {
        tutti_stream_state *stream = &execution->streams[i];
        if (stream->is_send || !stream->needs_grants || has_expired_grant(stream)) continue;

        spent_budget += (double)stream->in_flight_count * get_pace(stream)->credit;
        if (stream->step_index < 0 || stream->in_flight_count == execution->binding.schedule->window) continue;

        size_t bytes = stream->length - stream->position;
        if (!best || bytes > best_bytes || (bytes == best_bytes && stream->first_step < best->first_step)) {
            best = stream;
            best_bytes = bytes;
        }
    }
    if (!best) return nullptr;

    bool fits_budget = spent_budget == 0 || spent_budget + get_pace(best)->credit <= GRANT_BUDGET;
    return fits_budget ? best : nullptr;
}
