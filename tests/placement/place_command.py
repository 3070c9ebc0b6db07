"""tutti place: its host files, its messages and its bad input."""

import collections
import shlex
import unittest

from harness import OPEN_MPI, Case

CLUSTER = "SwitchName=x Nodes=n[0,2] Rate=1Mbit\nSwitchName=y Nodes=n[1,3] Rate=1Mbit\nNodeName=n[0-3] Rate=1Gbit\n"
BANNER = "%%MatrixMarket matrix coordinate integer general\n"
PAIRS = "4 4 3\n1 2 5000\n2 3 7\n3 4 4000\n"  # ranks 0 and 1 belong together, and so do 2 and 3


def format_recording(*hosts):
    lines = "".join(f"% host {row} {host}\n" for row, host in enumerate(hosts, 1))
    return f"{BANNER}% tutti-traffic 1\n% total-bytes 9007\n{lines}{PAIRS}"


class PlaceCommand(Case):
    def run_place(self, text, *arguments, output="hosts", **options):
        self.write_file("cluster.conf", CLUSTER)
        self.write_file("traffic.mtx", text)
        return self.run_tutti("place", "traffic.mtx", "--cluster", "cluster.conf", "-o", output, *arguments, **options)

    def read_hosts(self):
        return (self.directory / "hosts").read_text().splitlines()

    def test_pairs_share_a_rack_however_the_file_was_saved(self):
        clean = format_recording("n0", "n1", "n2", "n3")
        for text in clean, "\ufeff" + clean.upper().replace("\n", "\r\n\r\n"), clean.rstrip():
            report = self.run_place(text).stdout
            self.assertIn(sorted(self.read_hosts()[:2]), [["n0", "n2"], ["n1", "n3"]])
            self.assertNotIn("already good", report)
            self.assertEqual(sorted(self.read_hosts()), ["n0", "n1", "n2", "n3"])
            self.assertRegex(report, r"before \(as recorded\) .* 72ms\n +after +7B .* 56us")

    def test_negative_entries_count_by_their_magnitude(self):
        self.run_place(BANNER + "4 4 3\n1 2 -5000\n2 3 7\n3 4 -4000\n")
        self.assertIn(sorted(self.read_hosts()[:2]), [["n0", "n2"], ["n1", "n3"]])

    def test_the_best_placement_stays(self):
        self.assertIn("already good", self.run_place(format_recording("n3", "n1", "n0", "n2")).stdout)
        self.assertEqual(self.read_hosts(), ["n3", "n1", "n0", "n2"])

    def test_only_the_recorded_slots_are_used_unless_asked(self):
        self.run_place(format_recording("n0", "n1", "n0", "n0"))
        self.assertEqual(collections.Counter(self.read_hosts()), {"n0": 3, "n1": 1})
        self.run_place(format_recording("n0", "n1", "n0", "n1"), "--slots", "2")
        self.assertIn(set(self.read_hosts()), [{"n0", "n2"}, {"n1", "n3"}])
        report = self.run_place(format_recording("n0", "n1", "n0", "n1"), "--hosts", "n[2-3]").stdout
        self.assertIn(self.read_hosts(), [["n2", "n2", "n3", "n3"], ["n3", "n3", "n2", "n2"]])
        self.assertIn("before (in order)", report)

    def test_a_recording_from_elsewhere(self):
        self.assertIn("laptop is not in the cluster file", self.run_place(format_recording(*["laptop"] * 4)).stdout)
        self.assertEqual(len(set(self.read_hosts())), 4)

    def test_commands_quote_the_path(self):
        lines = self.run_place(BANNER + PAIRS, output="it's $x").stdout.splitlines()
        self.assertEqual(shlex.split(lines[-5])[1:], ["launch", "--keep-order", "--hostfile", "it's $x", "PROGRAM"])
        plugin = "--mpi=pmix" if OPEN_MPI else "--mpi=pmi2"
        end = ["-n", "4", "tutti", "run", "PROGRAM"]
        self.assertEqual([shlex.split(line[12:]) for line in lines[-3:]], [
            ["mpiexec", "--hostfile", "it's $x", "--map-by", "seq", *end],
            ["mpiexec", "-machinefile", "it's $x", *end],
            ["srun", plugin, "--nodelist=./it's $x", "--distribution=arbitrary", *end]])

    def test_hydra_gets_each_host_once(self):
        crossed = format_recording("n1", "n0", "n0", "n1").replace(PAIRS, "4 4 2\n1 4 5000\n2 3 4007\n")
        self.assertIn("mpiexec -hosts n0:2,n1:2 -rankmap '(vector,1,(0,1,2),1)' -n 4", self.run_place(crossed).stdout)

    def test_without_a_cluster_file_it_needs_a_measurement(self):
        self.write_file("traffic.mtx", BANNER + PAIRS)
        self.assertIn("no measurement", self.run_tutti("place", "traffic.mtx", "-o", "hosts", fails=True).stderr)

    def test_bad_input_leaves_the_old_file(self):
        complete = format_recording("n0", "n1", "n2", "n3")
        for text, arguments, message in [
            (BANNER + "9 9 0\n", ["--slots", "2"], "9 ranks do not fit 4 hosts with 2 slots each.*--slots 3"),
            (complete[:-len("3 4 4000\n")], [], "truncated: it ends after 2 of 3"),
            (complete[:-2], [], "truncated in its last line"),
            (complete.replace("traffic 1", "traffic 2"), [], "version 2"),
            (format_recording("n0", "n1"), [], "only 2 of its 4 ranks"),
            (format_recording(*["n0"] * 5), [], "row from 1 to 4"),
            (BANNER + "2 3 0\n", [], "2 x 3"),
            (BANNER.replace("integer", "real") + "2 2 1\n1 2 -5e40\n", [], "line 3: -5e.40 is past the limit"),
            (BANNER + "2000000000 2000000000 0\n", [], "limits"),
            ("", [], "empty"),
            (complete, ["--slots", "0"], "--slots must be"),
            (complete, ["--hosts", "n9"], "n9"),
            (complete, ["-o", "traffic.mtx"], "overwrite an input"),
        ]:
            with self.subTest(message):
                self.write_file("hosts", "old\n")
                self.assertRegex(self.run_place(text, *arguments, fails=True).stderr, message)
                self.assertEqual(self.read_hosts(), ["old"])
                self.assertEqual(len(list(self.directory.iterdir())), 3)


if __name__ == "__main__":
    unittest.main()
