/* Flow control across calls: bounds what a rank must buffer for calls that it has not begun. Needs the engine's lock.
 *
 * A stream is *charged* if its sender could finish the call before its receiver has begun it. Opening such a stream
 * spends credit with the receiver, which returns the credit when it begins the stream's stage. A sender without credit
 * suspends the stream and sends a request to send. The stream resumes when credit returns, or when the receiver has
 * begun that very stage and replies, so one call never waits for the credit that another call holds.
 *
 * A program may rely on the native MPI buffering any number of short messages. If no credit returns for a while, the
 * sender therefore sends a probe of the stream's length through the native MPI. If that completes although nobody
 * receives it, the native MPI would not have blocked either, and the limit grows until credit returns. */
#pragma once

#include "engine/execution.h"

/* Returns false if memory runs out. */
[[nodiscard]] bool tutti_flow_start(int world_rank, int world_size);
void tutti_flow_end(void);

/* These three take a rank in the world, and the length of a charged stream. The last returns an MPI error code. */
bool tutti_flow_has_credit(int rank);
void tutti_flow_spend_credit(int rank, size_t stream_bytes);
int tutti_flow_return_credit(int rank, size_t stream_bytes);

/* Returns whether a send stream that has not been opened may open now. If not, its first step is woken when it may. */
bool tutti_flow_admit(tutti_stream_state *stream);

/* Ends a stream's suspension, if it is suspended. */
void tutti_flow_resume(tutti_stream_state *stream);

/* Handles a TUTTI_PACKET_CREDIT. */
void tutti_flow_receive_credit(const tutti_packet *packet);

/* Replies to a TUTTI_PACKET_REQUEST_TO_SEND for the stage that `run` executes. */
void tutti_flow_reply(tutti_execution *execution, const tutti_packet *request);

/* Sends and evaluates the probes that are due. */
void tutti_flow_poll(void);
