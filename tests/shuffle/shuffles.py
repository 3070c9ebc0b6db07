"""The shuffles' C API, with and without a cluster, and the examples."""

import collections
import random
import unittest

from harness import BUILD, PROGRAMS, Case

CHECKS = PROGRAMS / "shuffle_checks"
EXAMPLES = BUILD / "examples" / "shuffle"
RACKS = """SwitchName=core Switches=a,b
SwitchName=a Nodes=n[0,2] Rate=1Gbit
SwitchName=b Nodes=n[1,3-4] Rate=1Gbit
NodeName=n[0-2] Rate=10Gbit
NodeName=n[3-4] Rate=3Gbit
"""


class Shuffles(Case):
    def test_without_tutti_start(self):
        self.run_mpiexec(4, CHECKS, "bad-jobs", "bad-feeds", "skew", "keys", "feed", "halve", "feed", "shrink", "skew")

    def test_on_uneven_racks_and_parts_of_them(self):
        cluster = {"TUTTI_CLUSTER": str(self.write_file("racks.conf", RACKS)), "TUTTI_HOSTS": "n0,n1,n2,n3,n0,n4,n1"}
        self.run_mpiexec(7, CHECKS, "start", "skew", "feed", "halve", "keys", "feed", env=cluster)

    def test_twelve_ranks_meet_the_formula_and_make_two_teams(self):
        self.run_mpiexec(12, CHECKS, "load", "feed", "shrink", "halve", "load")

    def test_word_count(self):
        generator = random.Random(1)
        words = [generator.choice(["a", "of", "café", "x" * 900]) + str(generator.randrange(40)) for _ in range(3000)]
        self.write_file("book", "".join(word + generator.choice([" ", "\r\n", "  \t"]) for word in words).rstrip())
        # Into a file, because Open MPI 5's mpiexec can cut a line when the rank also writes to standard error.
        self.run_mpiexec(4, "sh", "-c", '"$0" book 2 >>counts', EXAMPLES / "word_count")
        lines = (self.directory / "counts").read_text(encoding="utf-8").splitlines()
        self.assertCountEqual(lines, [f"{count} {word}" for word, count in collections.Counter(words).items()])

    def test_training_finds_the_line(self):
        self.assertIn("y = 3.000 x + 2.000", self.run_mpiexec(4, EXAMPLES / "train").stdout)


if __name__ == "__main__":
    unittest.main()
