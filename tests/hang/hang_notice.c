/* The notice for simulated snapshots of 10,000 ranks: its causes, its severity, and that it fits one screen. */
#include "hang/notice.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

constexpr int RANK_COUNT = 10'000;
constexpr int ROW_LENGTH = 100;
constexpr int SCREEN_LINES = 24;
constexpr int SCREEN_COLUMNS = 120;
constexpr double HANG_SECONDS = 300;
enum { WORLD, ROW, COMM_COUNT };

static tutti_rank_snapshot *ranks[RANK_COUNT];
static char *notice;

/* Every rank is outside MPI, and is a member of MPI_COMM_WORLD and of its row. */
static int create_ranks(void **)
{
    for (int rank = 0; rank < RANK_COUNT; rank++) {
        tutti_rank_snapshot *snapshot = tutti_monitor_allocate(1, tutti_rank_snapshot_get_bytes(COMM_COUNT));
        *snapshot = (tutti_rank_snapshot){.state = TUTTI_STATE_OUTSIDE_MPI,
                                          .thread_count = 1,
                                          .idle_seconds = HANG_SECONDS,
                                          .call.function = TUTTI_MPI_INIT,
                                          .python_site = "solve at grid.py:12",
                                          .comm_count = COMM_COUNT};
        snprintf(snapshot->host, sizeof snapshot->host, "node%d.example", rank / 50);
        snapshot->comms[WORLD] = (tutti_comm_record){.id = TUTTI_WORLD_COMM_ID, .rank = rank, .rank_count = RANK_COUNT};
        snapshot->comms[ROW] = (tutti_comm_record){.id = 2 + rank / ROW_LENGTH,
                                                   .rank = rank % ROW_LENGTH,
                                                   .rank_count = ROW_LENGTH,
                                                   .constructor = TUTTI_MPI_CART_SUB};
        tutti_rank_snapshot_sanitize(snapshot);
        ranks[rank] = snapshot;
    }
    return 0;
}

static int free_ranks(void **)
{
    for (int rank = 0; rank < RANK_COUNT; rank++) free(ranks[rank]);
    free(notice);
    notice = nullptr;
    return 0;
}

static tutti_call_record create_call(int rank, tutti_mpi_function function, int comm_index, int source)
{
    return (tutti_call_record){.function = function,
                               .has_comm = true,
                               .comm_id = ranks[rank]->comms[comm_index].id,
                               .source = source,
                               .destination = TUTTI_NO_RANK,
                               .root = TUTTI_NO_RANK};
}

static void enter_receive(int rank, int source)
{
    ranks[rank]->state = TUTTI_STATE_IN_CALL;
    ranks[rank]->call = create_call(rank, TUTTI_MPI_RECV, WORLD, source);
}

static void enter_collective(int rank, tutti_mpi_function function, int comm_index)
{
    tutti_comm_record *comm = &ranks[rank]->comms[comm_index];
    comm->collective_count++;
    comm->history[comm->collective_count % TUTTI_COLLECTIVE_HISTORY] =
        (tutti_collective_record){function, TUTTI_NO_RANK};

    ranks[rank]->state = TUTTI_STATE_IN_CALL;
    ranks[rank]->call = create_call(rank, function, comm_index, TUTTI_NO_RANK);
    ranks[rank]->call.collective_number = comm->collective_count;
}

static void enter_ring_of_receives(void)
{
    for (int rank = 0; rank < RANK_COUNT; rank++) enter_receive(rank, (rank + 1) % RANK_COUNT);
}

/* Sets `notice`, and checks that it fits the screen, with long lines wrapped. */
static tutti_hang_severity print_notice(tutti_hang_severity printed_severity)
{
    size_t bytes;
    free(notice);
    FILE *out = open_memstream(&notice, &bytes);
    tutti_job_snapshot job = tutti_job_snapshot_create(ranks, RANK_COUNT);
    tutti_hang_severity severity = tutti_hang_print_notice(&job, HANG_SECONDS, printed_severity, out);
    tutti_job_snapshot_free(&job);
    fclose(out);

    int line_count = 0;
    for (const char *line = notice; *line; line = strchr(line, '\n') + 1)
        line_count += 1 + (int)strcspn(line, "\n") / SCREEN_COLUMNS;
    assert_in_range(line_count, 0, SCREEN_LINES);
    assert_int_equal(line_count == 0, severity == TUTTI_HANG_NONE);
    return severity;
}

static void test_one_slow_rank_holds_up_its_row_and_the_world(void **)
{
    for (int rank = 0; rank < RANK_COUNT; rank++) {
        if (rank != 4242) enter_collective(rank, TUTTI_MPI_ALLREDUCE, ROW);
        if (rank / ROW_LENGTH != 42) enter_collective(rank, TUTTI_MPI_BARRIER, WORLD);
    }

    assert_int_equal(print_notice(TUTTI_HANG_NONE), TUTTI_HANG_POSSIBLE);
    assert_non_null(strstr(notice, "rank 4242 on node84: outside MPI for 5 min"));
    assert_non_null(strstr(notice, "rank 4242 has not entered MPI_Allreduce on a 100-rank communicator"));
    assert_non_null(strstr(notice, "ranks 4200-4299 have not entered MPI_Barrier on MPI_COMM_WORLD"));
    assert_int_equal(print_notice(TUTTI_HANG_POSSIBLE), TUTTI_HANG_NONE);

    enter_receive(4242, 0);
    assert_int_equal(print_notice(TUTTI_HANG_POSSIBLE), TUTTI_HANG_EXPLAINED);
    assert_non_null(strstr(notice, "0 in MPI_Barrier -> 4200 in MPI_Allreduce -> 4242 in MPI_Recv -> 0\n"));
}

static void test_a_ring_is_a_deadlock_only_if_no_rank_can_send(void **)
{
    enter_ring_of_receives();
    assert_int_equal(print_notice(TUTTI_HANG_NONE), TUTTI_HANG_EXPLAINED);
    assert_non_null(strstr(notice, "2 in MPI_Recv -> 9997 more -> 0\n"));

    ranks[77]->thread_count = 2;
    assert_int_equal(print_notice(TUTTI_HANG_NONE), TUTTI_HANG_POSSIBLE);

    ranks[77]->thread_count = 1;
    ranks[77]->call.comm_id = TUTTI_UNKNOWN_COMM_ID;
    assert_int_equal(print_notice(TUTTI_HANG_NONE), TUTTI_HANG_UNEXPLAINED);

    ranks[77]->state = TUTTI_STATE_POLLING;
    assert_int_equal(print_notice(TUTTI_HANG_NONE), TUTTI_HANG_POSSIBLE);
}

static void test_waitall_is_deadlocked_only_if_every_peer_is(void **)
{
    for (int rank = 1; rank < RANK_COUNT; rank++) enter_receive(rank, 0);
    ranks[0]->state = TUTTI_STATE_IN_CALL;
    ranks[0]->call.function = TUTTI_MPI_WAITALL;
    ranks[0]->request_count = 2;
    ranks[0]->requests[0] = create_call(0, TUTTI_MPI_IRECV, ROW, 1);
    ranks[0]->requests[1] = create_call(0, TUTTI_MPI_IRECV, ROW, 2);
    assert_int_equal(print_notice(TUTTI_HANG_NONE), TUTTI_HANG_EXPLAINED);
    assert_non_null(strstr(notice, "in MPI_Waitall from ranks 1-2"));
    assert_non_null(strstr(notice, "ranks 0-9999 wait only for each other"));

    ranks[2]->state = TUTTI_STATE_OUTSIDE_MPI;
    assert_int_equal(print_notice(TUTTI_HANG_NONE), TUTTI_HANG_POSSIBLE);
}

static void test_progress_or_suspension_gives_no_notice(void **)
{
    enter_ring_of_receives();
    ranks[9999]->idle_seconds = HANG_SECONDS - 1;
    assert_int_equal(print_notice(TUTTI_HANG_NONE), TUTTI_HANG_NONE);

    ranks[9999]->idle_seconds = HANG_SECONDS;
    for (int rank = 0; rank < RANK_COUNT; rank++) ranks[rank]->state = TUTTI_STATE_STOPPED;
    assert_int_equal(print_notice(TUTTI_HANG_NONE), TUTTI_HANG_NONE);
}

static void test_every_rank_at_its_own_line_with_every_fault(void **)
{
    static const tutti_rank_state lost_states[] = {TUTTI_STATE_DEAD, TUTTI_STATE_STOPPED, TUTTI_STATE_UNREACHABLE};
    for (int rank = 0; rank < RANK_COUNT; rank++) {
        snprintf(ranks[rank]->python_site, sizeof ranks[rank]->python_site, "solve at grid.py:%d", rank);
        if (rank % 2)
            enter_receive(rank, (rank + 2) % RANK_COUNT);
        else if (rank % 1000)
            enter_collective(rank, TUTTI_MPI_REDUCE_SCATTER_BLOCK, ROW);
        else
            ranks[rank]->state = lost_states[rank / 1000 % 3];
    }

    assert_int_equal(print_notice(TUTTI_HANG_NONE), TUTTI_HANG_EXPLAINED);
    assert_non_null(strstr(notice, "ranks 0,3000,6000,... (4 in all) have died"));
    assert_non_null(strstr(notice, "ranks 1000,4000,7000 are stopped"));
    assert_non_null(strstr(notice, "ranks 2000,5000,8000 do not answer"));
    assert_non_null(strstr(notice, "deadlock"));
    assert_non_null(strstr(notice, "which 'tutti status --all' lists"));
}

int main(void)
{
#define TEST(function) cmocka_unit_test_setup_teardown(function, create_ranks, free_ranks)
    const struct CMUnitTest tests[] = {
        TEST(test_one_slow_rank_holds_up_its_row_and_the_world),
        TEST(test_a_ring_is_a_deadlock_only_if_no_rank_can_send),
        TEST(test_waitall_is_deadlocked_only_if_every_peer_is),
        TEST(test_progress_or_suspension_gives_no_notice),
        TEST(test_every_rank_at_its_own_line_with_every_fault),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
