/* nonstandard_calls [NAME...]
 * Calls that the MPI standard forbids or leaves unspecified, but that programs make because their native MPI accepts
 * them, or rejects them with an error that they can handle. */
#include "mpi/scenario.h"

constexpr int MAX_COUNT = 70000;
constexpr int UNTOUCHED = -1;

static int send_buffer[MAX_RANKS * MAX_COUNT], receive_buffer[MAX_RANKS * MAX_COUNT];
static int send_counts[MAX_RANKS], send_offsets[MAX_RANKS], receive_counts[MAX_RANKS], receive_offsets[MAX_RANKS];

/* Counts around the sizes at which a block exceeds its first packet, and fills whole segments. */
static const int LENGTHS[] = {1, 3, 100, 2048, 8192, 8193, 16384, 50000};

static int get_value(int source, int target, int index)
{
    return (index * MAX_RANKS + source) * MAX_RANKS + target;
}

/* Initialises both buffers. Send block r starts at r * stride, and receive block r at r * capacity. */
static void initialize_buffers(int count, int capacity, int stride)
{
    for (int other = 0; other < rank_count; other++) {
        send_counts[other] = count;
        receive_counts[other] = capacity;
        send_offsets[other] = other * stride;
        receive_offsets[other] = other * capacity;
        for (int i = 0; i < count; i++) send_buffer[send_offsets[other] + i] = get_value(rank, other, i);
        for (int i = 0; i < capacity; i++) receive_buffer[receive_offsets[other] + i] = UNTOUCHED;
    }
}

static void check_block(int offset, int source, int target, int count, int capacity)
{
    for (int i = 0; i < capacity; i++)
        CHECK(receive_buffer[offset + i] == (i < count ? get_value(source, target, i) : UNTOUCHED));
}

static void excess_capacity_in_all_to_alls(void)
{
    MPI_Comm comm, single_rank_comm;
    MPI_Comm_dup(WORLD, &comm);
    MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
    MPI_Comm_split(comm, rank, 0, &single_rank_comm);

    for (const int *count = LENGTHS; count < LENGTHS + TUTTI_COUNT(LENGTHS); count++)
        for (int capacity = *count + 5; capacity; capacity = capacity < MAX_COUNT ? MAX_COUNT : 0) {
            initialize_buffers(*count, capacity, *count);
            receive_counts[rank] = *count; /* Open MPI checks the counts of a rank's own block */
            MPI_Alltoallv(send_buffer, send_counts, send_offsets, MPI_INT, receive_buffer, receive_counts,
                          receive_offsets, MPI_INT, WORLD);
            for (int other = 0; other < rank_count; other++)
                check_block(receive_offsets[other], other, rank, *count, capacity);
            initialize_buffers(*count, capacity, *count);
            bool is_accepted = !MPI_Alltoall(send_buffer, *count, MPI_INT, receive_buffer, capacity, MPI_INT, comm);
            CHECK(is_accepted == !PMPI_Alltoall(send_buffer, 1, MPI_INT, send_buffer + 1, 2, MPI_INT,
                                                single_rank_comm)); /* Open MPI refuses */
            for (int other = 0; is_accepted && other < rank_count; other++)
                check_block(receive_offsets[other], other, rank, *count, capacity);
        }

    MPI_Alltoall(send_buffer, 1, MPI_INT, receive_buffer, 1, MPI_INT, comm);
    MPI_Comm_free(&single_rank_comm);
    MPI_Comm_free(&comm);
}

static void excess_capacity_in_gathers(void)
{
    for (const int *count = LENGTHS; count < LENGTHS + TUTTI_COUNT(LENGTHS); count++)
        for (int is_variable = 0; is_variable < 2; is_variable++) {
            initialize_buffers(*count, MAX_COUNT, *count);
            int send_count = rank % 2 ? *count : (*count + 1) / 2;
            if (is_variable)
                MPI_Gatherv(send_buffer, send_count, MPI_INT, receive_buffer, receive_counts, receive_offsets, MPI_INT,
                            0, WORLD);
            else
                MPI_Gather(rank ? send_buffer : MPI_IN_PLACE, send_count, MPI_INT, receive_buffer, MAX_COUNT, MPI_INT,
                           0, WORLD);
            for (int other = 1; !rank && other < rank_count; other++)
                check_block(receive_offsets[other], other, 0, other % 2 ? *count : (*count + 1) / 2, MAX_COUNT);
        }
}

static void excess_capacity_in_scatters(void)
{
    for (const int *count = LENGTHS; count < LENGTHS + TUTTI_COUNT(LENGTHS); count++)
        for (int is_variable = 0; is_variable < 2; is_variable++) {
            initialize_buffers(*count, MAX_COUNT, *count);
            if (is_variable)
                MPI_Scatterv(send_buffer, send_counts, send_offsets, MPI_INT, receive_buffer, MAX_COUNT, MPI_INT, 0,
                             WORLD);
            else
                MPI_Scatter(send_buffer, *count, MPI_INT, receive_buffer, MAX_COUNT, MPI_INT, 0, WORLD);
            check_block(0, 0, rank, *count, MAX_COUNT);
        }
}

static void root_with_zero_receive_count(void)
{
    initialize_buffers(100, 100, 100);
    receive_counts[0] = 0;
    MPI_Gatherv(send_buffer, 100, MPI_INT, receive_buffer, receive_counts, receive_offsets, MPI_INT, 0, WORLD);
    for (int other = 0; !rank && other < rank_count; other++)
        check_block(receive_offsets[other], other, 0, other ? 100 : 0, 100);
}

static void truncation(void)
{
    MPI_Comm comm = create_error_counting_comm();
    for (const int *count = LENGTHS; count < LENGTHS + TUTTI_COUNT(LENGTHS); count++)
        for (int excess = 1; excess <= 10000; excess *= 10000) {
            initialize_buffers(*count + excess, *count, 0);
            for (int i = 0; i < *count + excess; i++) send_buffer[i] = get_value(rank, 0, i);
            int initial_error_count = error_count;
            int send_count = *count + (rank == rank_count - 1) * excess;
            receive_buffer[rank_count * *count] = UNTOUCHED;
            int error = consume_error(MPI_Gatherv(send_buffer, send_count, MPI_INT, receive_buffer, receive_counts,
                                                  receive_offsets, MPI_INT, 0, comm));
            CHECK(get_error_class(error) == (rank ? MPI_SUCCESS : MPI_ERR_TRUNCATE) &&
                  error_count == initial_error_count + !rank);
            for (int other = 0; !rank && other < rank_count; other++)
                check_block(receive_offsets[other], other, 0, *count, *count);
            CHECK(receive_buffer[rank_count * *count] == UNTOUCHED);
        }

    MPI_Comm_free(&comm);
}

static void truncation_while_pending(void)
{
    MPI_Comm comm = create_error_counting_comm();
    for (int variant = 0; variant < 4; variant++) {
        MPI_Request request;
        MPI_Status status;
        initialize_buffers(101, 100, 0);
        MPI_Igatherv(send_buffer, 100 + (rank == 1), MPI_INT, receive_buffer, receive_counts, receive_offsets, MPI_INT,
                     0, comm, &request);
        int error = MPI_SUCCESS;
        int is_complete = false;
        if (variant == 0) error = consume_error(MPI_Wait(&request, &status));
        while (variant == 1 && !is_complete && !error) error = consume_error(MPI_Test(&request, &is_complete, &status));
        if (variant == 3) PMPI_Barrier(comm); /* so that it has failed before the wait */
        if (variant >= 2 && consume_error(MPI_Waitall(1, &request, &status))) error = status.MPI_ERROR;
        CHECK(get_error_class(error) == (rank ? MPI_SUCCESS : MPI_ERR_TRUNCATE) &&
              error_count == (rank ? 0 : variant + 1));
    }

    MPI_Errhandler handler;
    MPI_Comm_get_errhandler(WORLD, &handler);
    CHECK(handler == MPI_ERRORS_ARE_FATAL);

    MPI_Errhandler_free(&handler);
    MPI_Comm_free(&comm);
}

/* Every rank returns either an error or correct data, and the next call is correct again. */
static void broadcast_counts_that_differ(void)
{
    MPI_Comm comm = create_error_counting_comm();
    for (int mismatched_rank = 1; mismatched_rank < rank_count; mismatched_rank += 2)
        for (int count = 16384; count <= 65536; count *= 4)
            for (int call = 0; call < 2; call++) {
                int send_count = rank == mismatched_rank && !call ? count : 32768;
                for (int i = 0; i < send_count; i++) receive_buffer[i] = rank ? UNTOUCHED : get_value(0, call, i);
                int error = MPI_Bcast(receive_buffer, send_count, MPI_INT, 0, comm);
                CHECK(send_count == 32768 ? !error : error || send_count > 32768);
                if (!error) check_block(0, 0, call, 32768, send_count);
            }

    MPI_Comm_free(&comm);
}

/* After the first call, rank 1 has counted a different call class than the other ranks. Trials of both classes
 * follow. */
static void many_broadcasts_after_counts_that_differ(void)
{
    static const int counts[][2] = {{32768, 65536}, {32768, 16384}, {100, 300}};
    for (int pair = 0; pair < TUTTI_COUNT(counts); pair++) {
        MPI_Comm comm = create_error_counting_comm();
        int error = consume_error(MPI_Bcast(receive_buffer, counts[pair][rank == 1], MPI_INT, 0, comm));
        CHECK(error || rank != 1 || counts[pair][1] > counts[pair][0]);
        for (int call = 0; call < 400; call++) {
            int count = counts[pair][call % 3 == 2];
            for (int i = 0; i < count; i++) receive_buffer[i] = rank ? UNTOUCHED : get_value(0, call, i);
            CHECK(!consume_error(MPI_Bcast(receive_buffer, count, MPI_INT, 0, comm)));
            check_block(0, 0, call, count, count);
            if (call % 7 == 6) MPI_Barrier(comm);
        }
        MPI_Comm_free(&comm);
    }
}

/* Checks that tutti rejects the call if and only if the native MPI does. */
#define CHECK_SAME_AS_NATIVE(Name, ...)                                                                                \
    do {                                                                                                               \
        bool is_rejected = consume_error(PMPI_##Name(__VA_ARGS__));                                                    \
        CHECK(!consume_error(MPI_##Name(__VA_ARGS__)) == !is_rejected);                                                \
    } while (0)

static void aliased_buffers(void)
{
    MPI_Comm comm = create_error_counting_comm();
    for (int count = 1; count <= 20000; count *= 20000) {
        initialize_buffers(count, count, count);
        CHECK_SAME_AS_NATIVE(Allgather, receive_buffer + rank * count, count, MPI_INT, receive_buffer, count, MPI_INT,
                             comm);
        CHECK_SAME_AS_NATIVE(Allgatherv, receive_buffer + rank * count, count, MPI_INT, receive_buffer, receive_counts,
                             receive_offsets, MPI_INT, comm);
        CHECK_SAME_AS_NATIVE(Reduce_scatter_block, receive_buffer, receive_buffer, count, MPI_INT, MPI_MAX, comm);
        CHECK_SAME_AS_NATIVE(Reduce_scatter, receive_buffer, receive_buffer, receive_counts, MPI_INT, MPI_MAX, comm);
        CHECK_SAME_AS_NATIVE(Alltoallv, receive_buffer, receive_counts, receive_offsets, MPI_INT, receive_buffer,
                             receive_counts, receive_offsets, MPI_INT, comm);
        CHECK_SAME_AS_NATIVE(Alltoall, receive_buffer, count, MPI_INT, receive_buffer, count, MPI_INT, comm);
        bool is_accepted = !consume_error(MPI_Alltoall(send_buffer, count, MPI_INT, send_buffer, count, MPI_INT, comm));
        for (int i = 0; is_accepted && i < rank_count * count; i++)
            CHECK(send_buffer[i] == get_value(i / count, rank, i % count));
    }

    MPI_Comm_free(&comm);
}

/* From call 30 on, rank 0 has only empty blocks, and returns from all those calls before the other ranks enter the
 * first. */
static void idle_rank(void)
{
    for (int call = 0; call < 40; call++) {
        bool is_idle = call >= 30;
        initialize_buffers(1, 1, 1);
        for (int other = 0; is_idle && other < rank_count; other++) {
            send_counts[other] = rank && other;
            receive_counts[other] = send_counts[other];
        }
        if (call == 30 && rank) MPI_Recv(nullptr, 0, MPI_INT, 0, 0, WORLD, MPI_STATUS_IGNORE);
        MPI_Alltoallv(send_buffer, send_counts, send_offsets, MPI_INT, receive_buffer, receive_counts, receive_offsets,
                      MPI_INT, WORLD);
        for (int other = 0; other < rank_count; other++) check_block(other, other, rank, receive_counts[other], 1);
    }

    for (int other = 1; !rank && other < rank_count; other++) MPI_Send(nullptr, 0, MPI_INT, other, 0, WORLD);
}

/* Open MPI 4 sends empty blocks, so a receiver may pass a positive count for one. */
static void empty_block_with_capacity(void)
{
    for (int call = 0; call < 10; call++) {
        initialize_buffers(2, 2, 2);
        send_counts[(rank + 1) % rank_count] = 0;
        MPI_Alltoallv(send_buffer, send_counts, send_offsets, MPI_INT, receive_buffer, receive_counts, receive_offsets,
                      MPI_INT, WORLD);
        for (int other = 0; other < rank_count; other++)
            check_block(receive_offsets[other], other, rank, (other + 1) % rank_count == rank ? 0 : 2, 2);
    }
}

static int max_op_count, min_op_count;

static void record_op_count(void *, void *, int *count, MPI_Datatype *)
{
    max_op_count = MAX(max_op_count, *count);
    min_op_count = MIN(min_op_count, *count);
}

static void user_operation_gets_native_counts(void)
{
    MPI_Op op;
    MPI_Op_create(record_op_count, true, &op);
    for (int count = 2; count <= MAX_COUNT; count *= 8) {
        int counts[2][2];
        for (int is_native = 0; is_native < 2; is_native++) {
            max_op_count = 0;
            min_op_count = INT_MAX;
            (is_native ? PMPI_Allreduce : MPI_Allreduce)(send_buffer, receive_buffer, count, MPI_INT, op, WORLD);
            (is_native ? PMPI_Reduce : MPI_Reduce)(send_buffer, receive_buffer, count, MPI_INT, op, 0, WORLD);

            /* tutti runs long calls, with other slices and on other ranks, but must not cut a vector that stays whole.
             */
            if (count * sizeof(int) > 64 * TUTTI_KIB) {
                PMPI_Allreduce(MPI_IN_PLACE, &max_op_count, 1, MPI_INT, MPI_MAX, WORLD);
                PMPI_Allreduce(MPI_IN_PLACE, &min_op_count, 1, MPI_INT, MPI_MIN, WORLD);
                max_op_count = max_op_count == count;
                min_op_count = min_op_count == count;
            }
            counts[is_native][0] = max_op_count;
            counts[is_native][1] = min_op_count;
        }
        CHECK(counts[0][0] == counts[1][0] && counts[0][1] == counts[1][1]);
    }

    MPI_Op_free(&op);
}

static void rest_of_a_reduce_scatter_in_place(void)
{
    for (const int *count = LENGTHS; count < LENGTHS + TUTTI_COUNT(LENGTHS); count++) {
        int total = 0, start = 0;
        for (int other = 0; other < rank_count; other++) {
            receive_counts[other] = other % 2 ? *count : *count / 3;
            start += other < rank ? receive_counts[other] : 0;
            total += receive_counts[other];
        }
        for (int i = 0; i < total; i++) receive_buffer[i] = i;
        MPI_Reduce_scatter(MPI_IN_PLACE, receive_buffer, receive_counts, MPI_INT, MPI_SUM, WORLD);
        for (int i = 0; i < total; i++)
            CHECK(receive_buffer[i] == (i < receive_counts[rank] ? rank_count * (start + i) : i));
    }
}

/* The root sends more than a shared-memory ring holds to ranks that are waiting for its later message. */
static void root_far_ahead(void)
{
    enum { CALL_COUNT = 1500, ELEMENT_COUNT = 100 };
    if (rank) MPI_Recv(nullptr, 0, MPI_INT, 0, 0, WORLD, MPI_STATUS_IGNORE);
    for (int call = 0; call < CALL_COUNT; call++) {
        for (int i = 0; i < ELEMENT_COUNT; i++) receive_buffer[i] = rank ? UNTOUCHED : call + i;
        MPI_Bcast(receive_buffer, ELEMENT_COUNT, MPI_INT, 0, WORLD);
        CHECK(receive_buffer[0] == call && receive_buffer[ELEMENT_COUNT - 1] == call + ELEMENT_COUNT - 1);
    }

    for (int other = 1; !rank && other < rank_count; other++) MPI_Send(nullptr, 0, MPI_INT, other, 0, WORLD);
}

static void session_communicators(void)
{
#ifdef MPI_SESSION_NULL
    MPI_Session session;

    MPI_Group world_group;
    MPI_Comm first, second;
    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
    MPI_Group_from_session_pset(session, "mpi://WORLD", &world_group);
    MPI_Comm_create_from_group(world_group, "nonstandard_calls", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &first);
    MPI_Comm_dup(first, &second);
    MPI_Allreduce(&(int){1}, &receive_buffer[0], 1, MPI_INT, MPI_SUM, first);
    MPI_Allreduce(&(int){2}, &receive_buffer[1], 1, MPI_INT, MPI_SUM, second);
    CHECK(receive_buffer[0] == rank_count && receive_buffer[1] == 2 * rank_count);

    MPI_Comm_free(&first);
    MPI_Comm_free(&second);
    MPI_Group_free(&world_group);
    MPI_Session_finalize(&session);
#endif
}

int main(int argc, char **argv)
{
    static const scenario scenarios[] = {SCENARIO(excess_capacity_in_all_to_alls),
                                         SCENARIO(excess_capacity_in_gathers),
                                         SCENARIO(excess_capacity_in_scatters),
                                         SCENARIO(root_with_zero_receive_count),
                                         SCENARIO(truncation),
                                         SCENARIO(truncation_while_pending),
                                         SCENARIO(broadcast_counts_that_differ),
                                         SCENARIO(many_broadcasts_after_counts_that_differ),
                                         SCENARIO(aliased_buffers),
                                         SCENARIO(idle_rank),
                                         SCENARIO(empty_block_with_capacity),
                                         SCENARIO(user_operation_gets_native_counts),
                                         SCENARIO(rest_of_a_reduce_scatter_in_place),
                                         SCENARIO(root_far_ahead),
                                         SCENARIO(session_communicators)};
    return run_scenarios(scenarios, TUTTI_COUNT(scenarios), argc, argv);
}
