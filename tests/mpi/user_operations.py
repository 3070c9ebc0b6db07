"""Long reductions with the program's own operations, through the preload on mock hosts."""

import re
import unittest

from harness import OPEN_MPI
from job_fixture import JobFixture

HOSTS = "n0,n1,n1,n0,n2,n2,n1"
FLAT = "NodeName=n[0-5] Rate=1Gbit Buffer=8KiB\n"
SCATTERED = """SwitchName=core Switches=a,b
SwitchName=a Nodes=n[0,2,4] Rate=1Gbit
SwitchName=b Nodes=n[1,3,5] Rate=1Gbit
NodeName=n[0-5] Rate=1Gbit
"""


class UserOperations(JobFixture):
    def assert_served(self, served):
        """MPICH applies an operation only to whole vectors, so it keeps the Allreduce."""
        self.assertIn(("reduce", "ordered-tree"), served)
        if OPEN_MPI:
            self.assertIn(("allreduce", "ordered-ring"), served)

    def test_results_and_arguments(self):
        _, served = self.run_job([], "user_operations", "sums_in_every_form", "structures_in_rank_order",
                                 "whole_vectors_as_in_the_native_mpi", "freed_during_a_call", hosts=HOSTS)
        self.assert_served(served)

    def test_ranks_that_disagree_on_whether_the_operation_commutes(self):
        for hosts in "n0,n1,n0,n1", "n0,n0,n1":
            with self.subTest(hosts):
                _, served = self.run_job([], "user_operations", "commute_flags_that_differ", hosts=hosts)
                self.assertEqual(served, {("reduce", "ordered-tree")})

    @unittest.skipUnless(OPEN_MPI, "MPICH keeps the Allreduce")
    def test_an_operation_on_pairs_that_changes_its_input(self):
        _, served = self.run_job([], "user_operations", "pairs_and_send_buffers_stay_whole", hosts="n0,n1,n2")
        self.assert_served(served)

    def test_the_progress_thread_does_not_run_an_operation(self):
        _, served = self.run_job(["--overlap", "--algorithm=barrier=knomial"], "user_operations",
                                 "beside_a_pending_call", hosts="n0,n1,n2")
        self.assertIn(("ibarrier", "knomial"), served)

    def test_bits_depend_neither_on_the_cluster_nor_on_the_hosts_order(self):
        digests = set()
        for cluster, hosts in (FLAT, "n0,n1,n2,n3,n4,n5"), (SCATTERED, "n0,n1,n2,n3,n4,n5"), \
                              (SCATTERED, "n5,n1,n3,n2,n0,n4"):
            process, _ = self.run_job([], "user_operations", "print_digest", hosts=hosts, cluster=cluster)
            digests.add(re.search(r"digest (\w+)", process.stdout)[1])
        self.assertEqual(len(digests), 1)

    def test_the_native_mpi_keeps_them_on_request(self):
        _, served = self.run_job(["--reductions=host"], "user_operations", "print_digest", hosts="n0,n1")
        self.assertEqual({served_by for _, served_by in served}, {"host: user-defined or unusual operation"})


if __name__ == "__main__":
    unittest.main()
