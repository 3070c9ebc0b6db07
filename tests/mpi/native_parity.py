"""Programs that work on the native MPI work under tutti, in bounded memory, with default choices and under trials."""

import re
import unittest

from harness import OPEN_MPI, PROGRAMS, SANITIZE
from job_fixture import CLUSTER, HAS_HOOK, JobFixture, force_algorithms

FAST = CLUSTER.replace("Mbit", "Gbit")
ONE_HOST, THREE_HOSTS = "n0,n0,n0", "n0,n1,n4"
OVERLAP = ["--overlap"] * (not HAS_HOOK)


class NativeParity(JobFixture):
    def run_scenarios(self, options, program, *names, hosts=ONE_HOST, **keywords):
        process, served = self.run_job(options, program, *names, hosts=hosts, cluster=FAST, **keywords)
        self.assertEqual(re.findall(r"(\w+) passed", process.stdout)[:len(names)], list(names))
        return process, served

    def test_a_late_rank_does_not_make_others_buffer_without_bound(self):
        for hosts in ONE_HOST, THREE_HOSTS:
            with self.subTest(hosts):
                # On busy cores, each call can lose a time slice.
                process, _ = self.run_scenarios([force_algorithms(), *OVERLAP], "flow_control",
                                                "late_rank_in_rooted_calls", hosts=hosts, timeout=600)
                self.assert_memory_bounded(process)

    def test_credit_never_deadlocks(self):
        self.run_scenarios([force_algorithms(), *OVERLAP], "flow_control", "credit_held_by_another_communicator",
                           "short_calls_beyond_the_credit")

    @unittest.skipUnless(OPEN_MPI, "the size is that of Open MPI's eager limit")
    def test_a_packet_header_does_not_make_a_sender_wait(self):
        for hosts in ONE_HOST, THREE_HOSTS:
            self.run_scenarios([force_algorithms()], "flow_control", "calls_just_below_the_eager_limit", hosts=hosts)

    def test_progress(self):
        self.run_scenarios(["--trials=no"], "flow_control", "root_leaves_mpi", "send_progresses_in_short_calls")
        process, served = self.run_scenarios([force_algorithms(), *OVERLAP], "flow_control",
                                             "later_calls_overtake_waiting_ones", "nonblocking_call_during_finalize")
        self.assertIn("callback passed", process.stdout)
        self.assertEqual({served_by for _, served_by in served}, {"ring", "pairwise", "credit"})

    @unittest.skipIf(OPEN_MPI, "MPIR_CVAR_NOLOCAL is MPICH's")
    def test_packets_that_precede_their_receives(self):
        """MPICH's network code loses a wildcard receive whose message has already arrived."""
        self.run_scenarios([force_algorithms()], "scenarios", "eager_senders_far_ahead", hosts="n0,n1",
                           env={"MPIR_CVAR_NOLOCAL": "1"})

    def test_calls_that_not_all_ranks_make(self):
        names = ["retry_after_refusal", "idle_ranks_omit_calls", "idle_ranks_omit_alltoalls", "empty_calls_on_one_rank",
                 "collective_in_delete_callback", "first_collective_during_idup"]
        for options, hosts in ([], ONE_HOST), (["--trials=always"], "n0,n1,n1,n4"), ([force_algorithms()], THREE_HOSTS):
            with self.subTest(options):
                self.run_scenarios(options, "call_counts", *names, hosts=hosts)

    def test_a_refused_reduce_leaves_other_collectives_consistent(self):
        self.run_scenarios([], "call_counts", "allreduce_between_refusal_and_retry", "refusal_before_an_id_is_agreed")

    def test_overlapping_buffers_and_excess_counts(self):
        for options, hosts in (["--trials=no"], "n0,n0,n0,n0"), ([force_algorithms()], THREE_HOSTS):
            with self.subTest(hosts):
                self.run_scenarios(options, "loose_arguments", "overlapping_buffers", "excess_count_in_alltoall",
                                   hosts=hosts)

    def test_a_broadcast_follows_the_size_of_its_root(self):
        names = ["broadcast_follows_its_root", "broadcast_to_late_ranks", "capacity_in_the_first_broadcast",
                 "nonblocking_broadcast_follows_its_root"]
        for trials, hosts in ("yes", "n0,n0,n0,n0"), ("always", "n0,n1,n1,n2,n4"):
            with self.subTest(hosts):
                self.run_scenarios([f"--trials={trials}", *OVERLAP], "loose_arguments", *names, hosts=hosts)

    def test_no_trial_gives_a_gather_or_scatter_to_the_native_mpi(self):
        self.run_scenarios(["--trials=always"], "loose_arguments", "excess_capacity_in_repeated_gathers",
                           *["empty_blocks_with_excess_capacity"] * OPEN_MPI, hosts="n0,n0,n0,n0")

    def test_a_fatal_error_names_the_call_and_tutti(self):
        for scenario, function in ("fatal_broadcast", "MPI_Bcast"), ("fatal_nonblocking_gatherv", "MPI_Igatherv"):
            with self.subTest(function):
                # A launcher may drop the output of a job that aborts, so each rank appends to a file.
                self.run_under_tutti(3, [force_algorithms(), *OVERLAP], "/bin/sh", "-c",
                                     f'exec "$0" {scenario} 2>>errors', PROGRAMS / "loose_arguments", fails=True)
                errors = (self.directory / "errors").read_text()
                self.assertRegex(errors, rf"tutti: {function} failed on rank \d: the ranks passed counts")
                self.assertNotIn("MPI_Comm_call_errhandler", errors)

    def test_persistent_handles(self):
        _, served = self.run_scenarios([force_algorithms(), *OVERLAP], "resources", "persistent_call_behind_a_profiler",
                                       "handle_after_a_failure")
        self.assertLessEqual({("allreduce_init", "ring"), ("bcast_init", "chain")}, served)

    @unittest.skipIf(SANITIZE, "the sanitizers replace the heap and enlarge stack frames")
    def test_communicators_and_stacks_stay_small(self):
        process, _ = self.run_scenarios([], "resources", "many_live_communicators", hosts="n0,n0")
        self.assertLess(int(re.search(r"(-?\d+) bytes", process.stdout)[1]), 6 * 1024)
        for hosts in (ONE_HOST, "n0,n1,n1,n4") if OPEN_MPI else ():  # MPICH's own calls overflow that stack
            self.run_scenarios(["--overlap"], "resources", "thread_with_a_small_stack", hosts=hosts)


if __name__ == "__main__":
    unittest.main()
