"""Sums that are mostly zeros, over links that are slow enough for their messages to be encoded."""

import unittest

from harness import BUILD, PROGRAMS, TUTTI, Case


class SparseSums(Case):
    def test_results_are_correct_in_packets_and_in_raw_messages(self):
        cluster = self.write_file("slow.conf", "SwitchName=s Nodes=a,b,c Rate=1Gbit\nNodeName=a,b,c Rate=1Gbit\n")
        cases = ["allreduce+f64+zeros:4096", "allreduce+zeros:20000", "allreduce+f64+zeros:3000000"]
        result = self.run_mpiexec(4, TUTTI, "run", "--hosts=a,b,c,c", "--cluster", cluster, "--trials=no",
                                  BUILD / "bench/lab/collbench", 1, *cases)

        # collbench aborts on a wrong result.
        self.assertEqual(len(result.stdout.splitlines()), len(cases))

    def test_results_return_as_deltas(self):
        cluster = self.write_file("slow.conf", "NodeName=a,b,c,d Rate=1Gbit\n")
        for options in [], ["--algorithm=allreduce=ring"], ["--algorithm=allreduce=chain"]:
            with self.subTest(options):
                result = self.run_mpiexec(4, TUTTI, "run", "--hosts=a,b,c,d", "--cluster", cluster, "--trials=no",
                                          *options, PROGRAMS / "sparse_terms")
                self.assertEqual(result.stdout.count("passed"), 2)


if __name__ == "__main__":
    unittest.main()
