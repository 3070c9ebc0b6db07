"""The collectives through the preload, on mock hosts. The report shows that tutti executed them."""

import re
import unittest
from pathlib import Path

from harness import OPEN_MPI, PROGRAMS, SANITIZE, TUTTI, mpi_independent
from job_fixture import CLUSTER, COLLECTIVES, OVER_TCP, RELEASE, JobFixture, force_algorithms

SCENARIOS = """same_bits integer_limits padded_pairs non_commutative in_place_at_every_root one_derived_type
empty_elements eager_senders eager_senders_of_short_sums progress barrier_waits invalid_arguments other_communicators
far_displacements during_free nondefault_fp_environment dummy_result during_finalize""".split()


def get_available_gib():
    return int(re.search(r"MemAvailable: +(\d+)", Path("/proc/meminfo").read_text())[1]) >> 20


class Collectives(JobFixture):
    def list_algorithms(self, collective):
        table = self.run_tutti("explain", collective, "1KiB", "--cluster", self.write_file("my.conf", CLUSTER)).stdout
        return sorted(set(re.findall(r"^[* ] ([a-z-]+)", table, re.M)) - {"algorithm", "host"})

    @mpi_independent
    def test_every_algorithm_forced(self):
        table = {collective: self.list_algorithms(collective) for collective in COLLECTIVES}
        for index in range(max(map(len, table.values()))):
            forced = {collective: names[index % len(names)] for collective, names in table.items()}
            with self.subTest(forced):
                options = [f"--algorithm={collective}={name}" for collective, name in forced.items()]
                # The delay algorithm paces at the file's rates, so those are raised.
                _, served = self.run_job(options, "stress", index, 300, 200000, cluster=CLUSTER.replace("Mbit", "Gbit"),
                                         env={"STRESS_BLOCKING": "1"})
                self.assertLessEqual(set(forced.items()), served)

    def test_default_choices(self):
        for seed, cluster in enumerate([CLUSTER, CLUSTER.replace("Buffer=8KiB", "")]):
            _, served = self.run_job([], "stress", seed, 600, 100000, cluster=cluster.replace("Mbit", "0Mbit"))
            handled = {collective for collective, served_by in served if not served_by.startswith("host")}
            self.assertLessEqual({"bcast", "reduce", "allreduce", "allgather", "allgatherv", "reduce_scatter"}, handled)

    def test_element_sizes_that_differ_between_ranks(self):
        forced = "bcast=chain,allgather=ring,allgatherv=direct,alltoall=pairwise,gather=credit,scatter=pairwise"
        self.run_job(["--algorithm", forced], "stress", 1, 600, 100000,
                     env={"STRESS_MIXED_SIZES": "1", "STRESS_BLOCKING": "1"})

    def test_scenarios(self):
        for vectors, owners, pairs in [("chain", "ring", "credit"), ("knomial", "bruck-mapped", "aggregate")]:
            forced = [f"{name}={vectors}" for name in ("bcast", "reduce", "barrier")]
            forced += [f"{name}={owners}" for name in ("allreduce", "allgatherv", "reduce_scatter")]
            forced += [
                f"alltoallv={pairs}",
                f"gather={pairs}",
                "gatherv=credit",
                "scatter=aggregate",
                "scatterv=pairwise",
            ]
            cluster = CLUSTER.replace("8KiB", "4KiB")
            process, served = self.run_job(["--algorithm", ",".join(forced)], "scenarios", *SCENARIOS, cluster=cluster)
            self.assertEqual(process.stdout.split()[::2], SCENARIOS)
            self.assertIn(("allreduce", "host: user-defined or unusual operation"), served)

    @unittest.skipUnless(OPEN_MPI, "needs Open MPI's TCP transport")
    def test_no_sender_of_a_sum_waits_where_the_native_mpi_does_not(self):
        for options in [], ["--algorithm=reduce=chain"], ["--algorithm=reduce=knomial"]:
            process, served = self.run_job(options, "scenarios", "eager_senders_of_sums", env=OVER_TCP)
            self.assertIn("passed", process.stdout)
            self.assertEqual(served, {("reduce", "subtrees")})

    @unittest.skipUnless(OPEN_MPI and RELEASE < (5, 0) and not SANITIZE, "is slow, so runs over one MPI only")
    @unittest.skipUnless(get_available_gib() >= 12, "needs 12 GiB of memory")
    def test_buffers_over_two_gib(self):
        process, served = self.run_job([force_algorithms()], "scenarios", "over_two_gib", hosts="n0,n0", timeout=600)
        self.assertIn("over_two_gib passed", process.stdout)
        self.assertFalse([served_by for _, served_by in served if served_by.startswith("host")])
        self.assert_memory_bounded(process)

    def test_long_reductions_go_in_passes_with_bounded_memory(self):
        process, served = self.run_job(["--algorithm=alltoall=pairwise"], "scenarios", "several_passes",
                                       hosts="n0,n1,n2")
        self.assertFalse([served_by for _, served_by in served if served_by.startswith("host")])
        self.assert_memory_bounded(process)

    def test_datatypes(self):
        for hosts in "n0,n1", "n0,n0":
            self.run_job(["--algorithm=bcast=chain"], "datatypes", "every_constructor", hosts=hosts)

    def test_no_datatype_is_copied_whole(self):
        forced = "--algorithm=bcast=chain,alltoall=pairwise,allgather=ring,allreduce=ring"
        process, served = self.run_job([forced], "datatypes", "bounded_memory", hosts="n0,n1,n1")
        self.assertFalse([served_by for _, served_by in served if served_by.startswith("host")])
        self.assert_memory_bounded(process)

    def test_floating_point_goes_to_the_native_mpi_on_request(self):
        options = ["--reductions=host", "--algorithm=allreduce=ring"]
        _, served = self.run_job(options, "scenarios", "padded_pairs")
        self.assertEqual(served, {("allreduce", "host: --reductions=host")})
        _, served = self.run_job(options, "scenarios", "integer_limits")
        self.assertEqual(served, {("allreduce", "ring")})

    def test_nothing_is_printed(self):
        process = self.run_under_tutti(2, [], "scenarios", "progress")
        self.assertEqual((process.stdout, process.stderr), ("progress passed\n", ""))

    def assert_one_message(self, process, expected):
        self.assertEqual(process.stdout.count("passed"), 0)
        messages = [line for line in process.stderr.splitlines() if line.startswith("tutti:")]
        self.assertEqual(len(messages), 1, process.stderr)
        self.assertIn(expected, messages[0])

    def test_bad_settings_give_one_message_before_the_work(self):
        good, bad = self.write_file("good.conf", CLUSTER), self.write_file("bad.conf", "\nNodeName=n0 Rate=fast\n")
        for options, env, expected in [
            (["--cluster", bad], {}, "bad.conf:2: Rate: 'fast' is not a rate"),
            (["--cluster", "missing.conf"], {}, "missing.conf: No such file"),
            (["--cluster", good, "--hosts", "n0,n9"], {}, "host 'n9' is not in the cluster file"),
            (["--algorithm", "bcast=ring"], {}, "bcast has no algorithm 'ring'"),
            ([], {"TUTTI_CLUTSER": "x"}, "TUTTI_CLUTSER is not a setting"),
            ([], {"TUTTI_REDUCTIONS": "mine"}, "'mine' is none of tutti|host|fastest"),
        ]:
            with self.subTest(expected):
                self.assert_one_message(
                    self.run_under_tutti(2, options, "scenarios", "progress", env=env, fails=True), expected
                )

    def test_settings_that_differ_between_ranks(self):
        program = [PROGRAMS / "scenarios", "progress"]
        process = self.run_mpiexec(
            1, TUTTI, "run", *program, ":", "-n", 1, TUTTI, "run", "--reductions=host", *program, fails=True
        )
        self.assert_one_message(process, "TUTTI_REDUCTIONS differs between ranks")


if __name__ == "__main__":
    unittest.main()
