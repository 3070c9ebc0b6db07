"""Short calls that repeat between hosts. trials.py has the fast path among trials."""

import re
import unittest

from job_fixture import CLUSTER, JobFixture

FAST = CLUSTER.replace("Mbit", "Gbit").replace(" Buffer=8KiB", "")
CALLS_PER_RANK = 60  # of each collective


class FastPath(JobFixture):
    def test_calls_take_it_and_can_leave_it_at_any_step(self):
        for hosts, allreduce, alltoall in [("n0,n1,n1,n0,n4,n2", "exchange:4", "hierarchical"),
                                           ("n0,n1,n2,n3,n4", "sites:2:1", "bruck:2:1")]:
            with self.subTest(hosts):
                algorithms = f"allreduce={allreduce},reduce=subtrees:2,alltoall={alltoall},exscan=doubling:2"
                process, _ = self.run_job(["--log=trace", "--reductions=fastest", f"--algorithm={algorithms}"],
                                          "repeated_calls", hosts=hosts, cluster=FAST)
                self.assertIn("passed", process.stdout)

                # The log has only the calls that ran as an operation.
                logged = re.findall(r"communicator \w+: (\w+) of \d+ bytes", process.stderr)
                for collective in "allreduce", "reduce", "alltoall", "exscan":
                    self.assertIn(collective, logged)
                    self.assertLess(logged.count(collective), CALLS_PER_RANK * len(hosts.split(",")), collective)


if __name__ == "__main__":
    unittest.main()
