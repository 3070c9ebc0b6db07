"""tutti run --record and --reorder, on real jobs."""

import sys
import unittest

import numpy as np
import scipy.io
from harness import PROGRAMS, TUTTI, Case

HOSTS = ["a", "b", "a", "c", "b", "c"]


class RecordAndReorder(Case):
    def run_job(self, rank_count, *arguments, **options):
        hosts = "--hosts=" + ",".join(HOSTS[:rank_count])
        return self.run_mpiexec(rank_count, TUTTI, "run", "--probe-seconds=0", hosts, *arguments, **options)

    def read_recording(self):
        """Returns the bytes, as SciPy reads them, the messages and the hosts."""
        sent = scipy.io.mmread(self.directory / "traffic.mtx").toarray()
        comments = [line.split()[1:] for line in (self.directory / "traffic.mtx").read_text().splitlines()]
        messages = np.zeros_like(sent)
        for _, row, column, count in (words for words in comments if words[0] == "messages"):
            messages[int(row) - 1, int(column) - 1] = int(count)
        self.assertIn(["tutti-traffic", "1"], comments)
        return sent, messages, [words[2] for words in comments if words[0] == "host"]

    def parse_rings(self, result):
        return {name: [int(rank) for rank in ranks] for name, *ranks in map(str.split, result.stdout.splitlines())}

    def assert_hosts_stay_together(self, ring):
        self.assertEqual(sorted(ring), list(range(len(ring))))
        self.assertEqual(sum(HOSTS[ring[i]] != HOSTS[ring[i - 1]] for i in range(len(ring))), 3, ring)

    def test_every_way_to_send_is_counted_once(self):
        self.run_job(4, "--record=traffic.mtx", PROGRAMS / "traffic")
        expected = np.array([np.loadtxt(self.directory / f"expected.{rank}", dtype=int) for rank in range(4)])
        sent, messages, hosts = self.read_recording()
        np.testing.assert_array_equal(sent, expected[:, :, 0])
        np.testing.assert_array_equal(messages, expected[:, :, 1])
        self.assertEqual(hosts, HOSTS[:4])
        self.write_file("cluster.conf", "NodeName=a,b,c Rate=1Gbit\n")
        result = self.run_tutti("place", "traffic.mtx", "--cluster", "cluster.conf", "-o", "hosts")
        self.assertIn("as recorded", result.stdout)

    def test_a_path_that_cannot_be_written_ends_the_job_at_once(self):
        result = self.run_job(3, "--record=missing/traffic.mtx", PROGRAMS / "topology", fails=True)
        self.assertIn("cannot write missing/traffic.mtx", result.stderr)
        self.assertNotIn("grid", result.stdout)

    def test_reordering_keeps_the_topology(self):
        rings = self.parse_rings(self.run_job(6, "--reorder", PROGRAMS / "topology"))
        self.assertEqual(rings.pop("fixed"), list(range(6)))
        self.assertEqual(sorted(rings), ["grid", "smaller", "unweighted", "weighted"])
        for ring in rings.values():
            self.assert_hosts_stay_together(ring)

    def test_recording_alone_does_not_reorder(self):
        rings = self.parse_rings(self.run_job(5, "--record=traffic.mtx", PROGRAMS / "topology"))
        self.assertEqual(rings["grid"], list(range(5)))

    def test_fortran(self):
        from_python = [sys.executable, "-c", f"import ctypes; ctypes.CDLL('{PROGRAMS}/bindings.so').exchange()"]
        for program in [PROGRAMS / "with_mpi"], [PROGRAMS / "with_mpi_f08"], from_python:
            with self.subTest(program=program):
                rings = self.parse_rings(self.run_job(4, "--reorder", "--record=traffic.mtx", *program))
                self.assert_hosts_stay_together(rings["graph"])
                ring = rings["grid"]
                self.assert_hosts_stay_together(ring)
                self.assertNotEqual(ring, list(range(4)))
                expected = 24 * (1 - np.eye(4, dtype=int))
                expected[ring, np.roll(ring, -1)] += 32
                np.testing.assert_array_equal(self.read_recording()[0], expected)
                (self.directory / "traffic.mtx").unlink()


if __name__ == "__main__":
    unittest.main()
