/* A worker's main loop. It executes commands as they arrive and computes one slice between polls, so it drops stale
 * work at once and keeps acknowledging heartbeats. It never blocks on the root. */
#include "coded/runtime/protocol.h"

#include "coded/math/sparse.h"
#include "coded/runtime/functions/keepalive.h"
#include "coded/runtime/sharded/encode.h"
#include "coded/runtime/shuffle/unified.h"
#include "coded/runtime/storage.h"
#include "coded/runtime/team.h"
#include "transport/abort.h"

#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

/* A slice is the work between two polls for commands. With many vectors it has more rows, because BLAS packs the
 * operand again for each slice. */
constexpr size_t SLICE_ELEMENTS = 1 << 18;
constexpr double MIN_BLAS_ROWS = 64;
constexpr double MAX_BLAS_ROWS = 1024;
constexpr double MAX_SLICE_MULTIPLICATIONS = 4e9;

/* A sparse job has no redundant blocks for the next command to cancel, so it polls less often. Each poll may yield the
 * CPU and evict x from its cache. */
constexpr double SPARSE_POLL_SECONDS = 5e-3;

constexpr double THROTTLE_POLL_SECONDS = 5e-3;

constexpr int REPLY_BUFFER_COUNT = 16; /* the maximum number of replies in flight */

typedef struct {
    char *bytes;
    size_t capacity; /* in words */
} word_buffer;

typedef struct {
    tutti_response *response;
    MPI_Request request;
} response_send;

typedef struct {
    MPI_Comm comm;
    const tutti_team_options *options;
    tutti_storage storage;
    word_buffer receive_buffer, job; /* `job` holds the current MULTIPLY command */

    word_buffer replies[REPLY_BUFFER_COUNT];
    word_buffer retained_results; /* of the last job with `retains_results` */
    MPI_Request sends[REPLY_BUFFER_COUNT];
    int reply_index; /* the entry of `replies` that is being filled, or -1 */

    tutti_slot *matrix; /* nullptr without a job */
    tutti_block *block; /* nullptr when no block is pending */
    tutti_strided_matrix operand;
    size_t row;
    double paced_until; /* `options->pace` delays the current block's reply until this time */

    bool is_out_of_memory;
    tutti_throttle throttle;

    const tutti_registry *registry;
    tutti_service *service;
    tutti_keepalive keepalive;
    response_send *responses; /* in flight */
    size_t response_count, response_capacity;
} worker_state;

static void sleep_for(double seconds)
{
    nanosleep(&(struct timespec){.tv_nsec = (long)(1e9 * seconds)}, nullptr);
}

void tutti_back_off(double idle_since)
{
    constexpr double spin_seconds = 3e-3; /* even the shortest sleep takes some 0.1 ms */
    double idle_seconds = tutti_now() - idle_since;
    if (idle_seconds < spin_seconds)
        sched_yield();
    else
        sleep_for(MIN(idle_seconds / 64, 1e-3));
}

bool tutti_interrupt_poll(tutti_interrupt *interrupt)
{
    constexpr double interval_seconds = 0.05;
    if (!interrupt->requested || tutti_now() < interrupt->last_poll_time + interval_seconds) return false;
    interrupt->last_poll_time = tutti_now();
    return interrupt->requested();
}

static void end_job(worker_state *self)
{
    self->matrix = nullptr;
    self->block = nullptr;
}

/* Tells the root, which then fails its call. All later commands are ignored. */
static void report_no_memory(worker_state *self)
{
    if (!self->is_out_of_memory) MPI_Send(nullptr, 0, MPI_BYTE, 0, TUTTI_TAG_NO_MEMORY, self->comm);
    self->is_out_of_memory = true;
    end_job(self);
}

/* Ends the job on a failure that cannot be reported to the root. */
static void abort_unless(bool condition, const char *cause)
{
    if (!condition) tutti_abort_job(EXIT_FAILURE, "a worker %s", cause);
}

static void check_root_connection(int mpi_error)
{
    abort_unless(mpi_error == MPI_SUCCESS, "has lost its connection to the root");
}

static bool reserve_words(word_buffer *buffer, size_t word_count)
{
    if (buffer->bytes && word_count <= buffer->capacity) return true;
    free(buffer->bytes);
    buffer->bytes = tutti_allocate_large(MAX(word_count, 1) * TUTTI_WORD_BYTES);
    buffer->capacity = buffer->bytes ? word_count : 0;
    return buffer->bytes;
}

static tutti_strided_matrix get_dense_block(const tutti_slot *slot, const tutti_block *block)
{
    return tutti_strided_create(slot->shape.element, block->row_count, slot->shape.column_count, block->data);
}

static void apply_update(const tutti_slot *slot, const tutti_worker_command *command)
{
    tutti_strided_matrix weights = get_dense_block(slot, slot->blocks);
    const double *u = (const double *)(command + 1);
    const double *v = u + weights.row_count * command->width;
    tutti_strided_add_product(
        weights, command->factor, tutti_strided_create(TUTTI_REAL, weights.row_count, command->width, u),
        tutti_strided_transpose(tutti_strided_create(TUTTI_REAL, weights.column_count, command->width, v)));
}

static const tutti_worker_command *get_job(const worker_state *self)
{
    return (const tutti_worker_command *)self->job.bytes;
}

static void begin_next_block(worker_state *self)
{
    size_t index = 0;
    while (index < self->matrix->block_count && !self->matrix->blocks[index].is_pending) index++;
    self->block = index < self->matrix->block_count ? &self->matrix->blocks[index] : nullptr;
    self->row = 0;

    if (self->block && self->options->pace)
        self->paced_until +=
            self->options->pace(self->options->context, get_job(self)->product, (int)index, get_job(self)->factor);
}

static void begin_job(worker_state *self)
{
    word_buffer previous_job = self->job;
    self->job = self->receive_buffer;
    self->receive_buffer = previous_job;

    const tutti_worker_command *command = get_job(self);
    tutti_slot *matrix = tutti_storage_find_slot(&self->storage, command->slot);
    const void *operand = command + 1;
    if (command->slot == TUTTI_SLOT_LEFT)
        operand = tutti_storage_find_slot(&self->storage, TUTTI_SLOT_RIGHT)->blocks->data;
    size_t inner_size = command->is_transposed ? matrix->shape.row_count : matrix->shape.column_count;

    self->matrix = matrix;
    self->throttle.deadline = 0;
    self->operand = tutti_strided_create(matrix->shape.element, inner_size, command->width, operand);
    for (tutti_block *block = matrix->blocks; block < matrix->blocks + matrix->block_count; block++)
        block->is_pending = block->is_complete && block->number < command->block;

    self->paced_until = tutti_now();
    begin_next_block(self);
}

static void change_job(worker_state *self, const tutti_worker_command *command)
{
    for (tutti_block *block = self->matrix->blocks; block < self->matrix->blocks + self->matrix->block_count; block++) {
        if (command->kind == TUTTI_COMMAND_SKIP && block->number < command->block) block->is_pending = false;
        if (command->kind == TUTTI_COMMAND_INCLUDE && block->number == command->block) block->is_pending = true;
    }
    if (self->block && self->block->is_pending) return;

    self->paced_until = tutti_now();
    begin_next_block(self);
}

/* Takes ownership of `response`, which may be nullptr. */
static void send_response(worker_state *self, tutti_response *response)
{
    if (!response) return;
    if (!tutti_reserve(&self->responses, &self->response_capacity, self->response_count + 1, sizeof(response_send))) {
        free(response);
        report_no_memory(self);
        return;
    }

    response_send *send = &self->responses[self->response_count];
    self->response_count++;
    send->response = response;
    int word_count = (int)tutti_response_count_words(response);
    check_root_connection(
        MPI_Isend(response, word_count, MPI_UINT64_T, 0, TUTTI_TAG_REPLY, self->comm, &send->request));
}

/* Returns whether all responses have been sent. */
static bool test_responses(worker_state *self)
{
    while (self->response_count) {
        response_send *last = &self->responses[self->response_count - 1];
        int is_sent = false;
        check_root_connection(MPI_Test(&last->request, &is_sent, MPI_STATUS_IGNORE));
        if (!is_sent) return false;

        free(last->response);
        self->response_count--;
    }
    return true;
}

/* glibc returns free memory to the kernel once there is twice as much as the largest mapped block that was ever freed.
 * A function that runs over and over would then take page faults for all its temporary arrays in each call. Freeing one
 * large block raises that threshold, as it would in any program, and does not override MALLOC_TRIM_THRESHOLD_. */
static void raise_trim_threshold(void)
{
    constexpr size_t bytes = 31 << 20; /* glibc ignores blocks above 32 MiB */
    void *volatile block = malloc(bytes);
    free(block);
}

/* Earlier results are sent first, because they would not progress while the function runs, and it may crash. */
static bool call_function(worker_state *self)
{
    if (self->is_out_of_memory || !tutti_service_has_work(self->service) || !test_responses(self)) return false;

    if (!self->keepalive.is_initialized) raise_trim_threshold();
    bool is_notice = true;
    while (is_notice) {
        tutti_response *response;
        tutti_keepalive_begin(&self->keepalive);
        bool has_memory = tutti_service_step(self->service, &response);
        tutti_keepalive_end(&self->keepalive);
        if (!has_memory) report_no_memory(self);

        is_notice = response && response->kind == TUTTI_RESPONSE_STARTED;
        send_response(self, response);
    }
    return true;
}

static void encode_part(worker_state *self, const tutti_worker_command *command)
{
    tutti_response *failure;
    tutti_keepalive_begin(&self->keepalive);
    bool has_memory = tutti_encode_part(&self->storage, self->registry, command, &failure);
    tutti_keepalive_end(&self->keepalive);

    if (!has_memory) report_no_memory(self);
    send_response(self, failure);
}

static void pass_to_service(worker_state *self)
{
    tutti_worker_command *command = (tutti_worker_command *)self->receive_buffer.bytes;
    self->receive_buffer = (word_buffer){};
    if (!tutti_service_accept(self->service, command)) report_no_memory(self);
}

static void execute_command(worker_state *self)
{
    const tutti_worker_command *command = (const tutti_worker_command *)self->receive_buffer.bytes;
    if (command->kind > TUTTI_COMMAND_INCLUDE) end_job(self);

    switch (command->kind) {
    case TUTTI_COMMAND_HEARTBEAT: break;
    case TUTTI_COMMAND_SKIP:
    case TUTTI_COMMAND_INCLUDE:
        if (self->matrix) change_job(self, command);
        break;
    case TUTTI_COMMAND_STORE:
        if (!tutti_storage_store_pieces(&self->storage, command)) report_no_memory(self);
        break;
    case TUTTI_COMMAND_MULTIPLY: begin_job(self); break;
    case TUTTI_COMMAND_UPDATE: apply_update(tutti_storage_find_slot(&self->storage, command->slot), command); break;
    case TUTTI_COMMAND_DROP: tutti_storage_drop_block(&self->storage, command->slot, command->block); break;
    case TUTTI_COMMAND_RELEASE:
        tutti_storage_release_slot(&self->storage, command->slot);
        tutti_service_release(self->service, command->slot);
        break;
    case TUTTI_COMMAND_ENCODE: encode_part(self, command); break;
    case TUTTI_COMMAND_REDUCE: tutti_unified_reduce(self->comm, command, self->retained_results.bytes); break;
    case TUTTI_COMMAND_STOP:
        tutti_storage_release_slot(&self->storage, TUTTI_SLOT_LEFT);
        tutti_storage_release_slot(&self->storage, TUTTI_SLOT_RIGHT);
        tutti_service_stop_evaluation(self->service);
        break;
    default: pass_to_service(self);
    }
}

static size_t get_slice_row_count(const worker_state *self)
{
    const tutti_strided_matrix *operand = &self->operand;
    if (self->matrix->shape.is_sparse) {
        const int64_t *row_starts = (const int64_t *)self->block->data;
        size_t entry_count = row_starts[self->block->row_count];
        return MAX(1, SLICE_ELEMENTS / operand->column_count * self->block->row_count / MAX(1, entry_count));
    }

    double max_row_count = MAX_SLICE_MULTIPLICATIONS / (double)(operand->row_count * operand->column_count);
    size_t blas_row_count = (size_t)fmax(MIN_BLAS_ROWS, fmin(MAX_BLAS_ROWS, max_row_count));
    if (get_job(self)->is_transposed) return blas_row_count;
    return MAX(SLICE_ELEMENTS / operand->row_count / 16 * 16, MIN(16 * operand->column_count, blas_row_count));
}

static void multiply_slice(worker_state *self, tutti_strided_matrix result)
{
    size_t count = MIN(result.row_count - self->row, get_slice_row_count(self));
    tutti_strided_matrix slice = tutti_strided_slice_rows(result, self->row, count);
    if (self->matrix->shape.is_sparse) {
        tutti_sparse_multiply(self->block->data, self->block->row_count, self->row, self->operand, slice);
    } else {
        tutti_strided_matrix a = get_dense_block(self->matrix, self->block);
        if (get_job(self)->is_transposed) a = tutti_strided_transpose(a);
        tutti_strided_multiply(self->matrix->shape.modulus, slice, tutti_strided_slice_rows(a, self->row, count),
                               self->operand);
    }
    self->row += count;
}

/* Returns whether all replies have been sent. */
static bool test_sends(worker_state *self)
{
    int count;
    int completed_indices[REPLY_BUFFER_COUNT];
    MPI_Status statuses[REPLY_BUFFER_COUNT];
    check_root_connection(MPI_Testsome(REPLY_BUFFER_COUNT, self->sends, &count, completed_indices, statuses));
    for (int reply = 0; reply < REPLY_BUFFER_COUNT; reply++)
        if (self->sends[reply] != MPI_REQUEST_NULL) return false;
    return test_responses(self);
}

/* Chooses the first free buffer, so that few are ever allocated. Returns false if all are in flight. */
static bool choose_reply_buffer(worker_state *self)
{
    for (int reply = 0; self->reply_index < 0 && reply < REPLY_BUFFER_COUNT; reply++)
        if (self->sends[reply] == MPI_REQUEST_NULL) self->reply_index = reply;
    return self->reply_index >= 0;
}

/* Returns the retained or reply buffer for the current block's result, or nullptr without memory. */
static char *reserve_result(worker_state *self, size_t result_bytes, size_t reply_word_count)
{
    word_buffer *reply = &self->replies[self->reply_index];
    if (!reserve_words(reply, reply_word_count)) return nullptr;
    if (!get_job(self)->retains_results) return reply->bytes + sizeof(tutti_reply);

    size_t retained_word_count = howmany(self->matrix->block_count * result_bytes, TUTTI_WORD_BYTES);
    if (!reserve_words(&self->retained_results, retained_word_count)) return nullptr;
    return self->retained_results.bytes + (self->block - self->matrix->blocks) * result_bytes;
}

static void send_reply(worker_state *self, size_t word_count)
{
    tutti_reply *reply = (tutti_reply *)self->replies[self->reply_index].bytes;
    *reply = (tutti_reply){get_job(self)->product, self->block->number};

    MPI_Request *request = &self->sends[self->reply_index];
    check_root_connection(MPI_Isend(reply, (int)word_count, MPI_UINT64_T, 0, TUTTI_TAG_REPLY, self->comm, request));
    self->reply_index = -1;
}

/* Computes a slice, and sends the reply if the block is then finished. Returns false if it could do neither yet. */
static bool advance_job(worker_state *self)
{
    if (!choose_reply_buffer(self)) return false;

    const tutti_worker_command *job = get_job(self);
    size_t row_count = job->is_transposed ? self->matrix->shape.column_count : self->block->row_count;
    size_t result_bytes = row_count * self->operand.column_count * tutti_element_get_bytes(self->operand.element);
    size_t word_count = howmany(sizeof(tutti_reply) + (job->retains_results ? 0 : result_bytes), TUTTI_WORD_BYTES);
    char *result = reserve_result(self, result_bytes, word_count);
    if (!result) {
        report_no_memory(self);
        return true;
    }

    bool has_slice = self->row < row_count;
    if (has_slice)
        multiply_slice(self,
                       tutti_strided_create(self->operand.element, row_count, self->operand.column_count, result));
    if (self->row < row_count || tutti_now() < self->paced_until) return has_slice;

    send_reply(self, word_count);
    self->block->is_pending = false;
    begin_next_block(self);
    return true;
}

/* Advances the multiplication, or else calls a function. Returns whether it made progress. */
static bool run_next_step(worker_state *self)
{
    if (!self->block) return call_function(self);
    test_sends(self);

    bool is_spare = get_job(self)->is_spare;
    if (is_spare && tutti_throttle_should_wait(&self->throttle)) {
        sleep_for(THROTTLE_POLL_SECONDS);
        return false;
    }

    double start = tutti_now();
    double deadline = self->matrix->shape.is_sparse ? start + SPARSE_POLL_SECONDS : 0;
    bool made_progress = advance_job(self);
    if (is_spare && made_progress) tutti_throttle_record_slice(&self->throttle, start);
    while (made_progress && self->block && tutti_now() < deadline)
        if (!advance_job(self)) break;
    return made_progress;
}

/* Returns the tag of the message that it received, or -1 if there was none. */
static int receive_message(worker_state *self)
{
    /* The second probe finds a message that arrived through the progress made by the first. */
    int has_message = false;
    MPI_Status status;
    for (int probe = 0; probe < 2 && !has_message; probe++)
        check_root_connection(MPI_Iprobe(0, MPI_ANY_TAG, self->comm, &has_message, &status));
    if (!has_message) return -1;

    int word_count;
    MPI_Get_count(&status, MPI_UINT64_T, &word_count);
    bool has_memory = reserve_words(&self->receive_buffer, word_count);
    abort_unless(has_memory, "is out of memory for a message, which MPI cannot skip");

    int mpi_error = MPI_Recv(self->receive_buffer.bytes, word_count, MPI_UINT64_T, 0, status.MPI_TAG, self->comm,
                             MPI_STATUS_IGNORE);
    check_root_connection(mpi_error);
    return status.MPI_TAG;
}

/* A large reply may progress only while its sender polls. A paced block sleeps, which frees the CPU for others. */
static void wait_for_work(worker_state *self, double idle_since)
{
    double now = tutti_now();
    if (!test_sends(self))
        tutti_back_off(now);
    else if (self->block && self->paced_until > now)
        sleep_for(MIN(self->paced_until - now, 100e-6));
    else
        tutti_back_off(idle_since);
}

/* Returns whether all replies were sent. A root that has abandoned this worker receives no more of them. Their buffers
 * are then leaked, since MPI may still use them. */
static bool shut_down(worker_state *self)
{
    double start = tutti_now();
    bool is_sent = false;
    while (!is_sent && tutti_now() < start + TUTTI_SHUTDOWN_TIMEOUT_SECONDS) {
        is_sent = test_sends(self);
        if (!is_sent) tutti_back_off(start);
    }

    for (int reply = 0; is_sent && reply < REPLY_BUFFER_COUNT; reply++) free(self->replies[reply].bytes);
    free(self->responses);
    tutti_keepalive_free(&self->keepalive);
    tutti_service_free(self->service);

    MPI_Request request;
    int mpi_error = MPI_Isend(nullptr, 0, MPI_BYTE, 0, TUTTI_TAG_EXITED, self->comm, &request);
    if (!mpi_error) MPI_Request_free(&request);

    while (self->storage.first) tutti_storage_release_slot(&self->storage, self->storage.first->shape.slot);
    free(self->receive_buffer.bytes);
    free(self->job.bytes);
    free(self->retained_results.bytes);
    return is_sent;
}

bool tutti_worker_run(tutti_team *team)
{
    int rank;
    MPI_Comm_rank(team->comm, &rank);
    worker_state self = {.comm = team->comm,
                         .options = &team->options,
                         .reply_index = -1,
                         .throttle = team->throttle,
                         .registry = &team->registry,
                         .keepalive.comm = team->comm};
    self.service = tutti_service_create(self.registry, rank - 1);
    if (!self.service) report_no_memory(&self);
    for (int reply = 0; reply < REPLY_BUFFER_COUNT; reply++) self.sends[reply] = MPI_REQUEST_NULL;

    double idle_since = tutti_now();
    int tag = -1;
    while (tag != TUTTI_TAG_QUIT && !tutti_interrupt_poll(&team->interrupt)) {
        tag = receive_message(&self);
        if (tag == TUTTI_TAG_COMMAND && !self.is_out_of_memory) execute_command(&self);

        bool made_progress = tag >= 0 || run_next_step(&self);
        if (made_progress)
            idle_since = tutti_now();
        else
            wait_for_work(&self, idle_since);
    }

    bool is_sent = shut_down(&self);
    return is_sent && tag == TUTTI_TAG_QUIT;
}

bool tutti_worker_receive_loss_notice(MPI_Comm comm)
{
    double start = tutti_now();
    while (tutti_now() < start + 4 * TUTTI_SHUTDOWN_TIMEOUT_SECONDS) {
        int has_message = false;
        MPI_Status status;
        if (MPI_Iprobe(0, MPI_ANY_TAG, comm, &has_message, &status)) return false;
        if (!has_message) {
            tutti_back_off(start);
            continue;
        }
        MPI_Recv(nullptr, 0, MPI_BYTE, 0, status.MPI_TAG, comm, MPI_STATUS_IGNORE);
        return status.MPI_TAG == TUTTI_TAG_SOME_LOST;
    }
    return false;
}
