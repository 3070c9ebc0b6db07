"""Start-up and `tutti probe` under MPI: on mock hosts, and on an emulated cluster where namespaces allow it.

Nothing here depends on a measured value. finder.c and tests/unit/inference.c check what is inferred from samples, and
bench/probe/emulated_clusters.py what real measurements give."""

import re
import sys
import unittest
from xml.etree import ElementTree

from harness import BUILD, MPIEXEC, NAMESPACES, OPEN_MPI, PROGRAMS, SOURCE, TUTTI, Case

PRINT_TOPOLOGY = PROGRAMS / "probe_print_topology"
PROBE_SECONDS = "600"  # longer than the timeout, so that no measurement is cut short


def list_hosts(text):
    """The numbers in a host list such as n[0-1,3]."""
    ranges = re.findall(r"(\d+)(?:-(\d+))?", text)
    return [host for first, last in ranges for host in range(int(first), int(last or first) + 1)]


def list_racks(text):
    return sorted(re.findall(r"^SwitchName=.* Nodes=(\S+)", text, re.MULTILINE))


class MockHosts(Case):
    def run_job(self, hosts, *arguments, fails=False, **env):
        preload = f"LD_PRELOAD={BUILD}/probe_pretend.so:{BUILD}/yield.so"
        env = {"PRETEND_HOSTS": hosts, "TUTTI_PROBE_SECONDS": PROBE_SECONDS, **env}
        return self.run_mpiexec(hosts.count("|") + 1, "env", preload, *arguments, env=env, fails=fails, timeout=60)

    def test_one_host_fictitious_hosts_a_whole_file_or_no_time_measure_nothing(self):
        whole = self.write_file("whole.conf", "NodeName=a,b,c Rate=3Gbit\n")
        for hosts, env, expected in [
            ("a|a", {}, "NodeName=a\n"),
            ("a|a", {"TUTTI_HOSTS": "x,y"}, "NodeName=x,y\n"),
            ("a|b", {"TUTTI_PROBE_SECONDS": "0"}, "NodeName=a,b\n"),
            ("a.site|b", {"TUTTI_CLUSTER": str(whole)}, "NodeName=a,b Rate=3Gbit\n"),
        ]:
            self.assertTrue(self.run_job(hosts, PRINT_TOPOLOGY, **env).stdout.startswith(expected))
        self.assertFalse((self.directory / "cache").exists())

    def test_a_host_that_the_file_lacks_is_named_once(self):
        self.write_file("short.conf", "NodeName=a\n")
        errors = self.run_job("a|b|b", PRINT_TOPOLOGY, TUTTI_CLUSTER="short.conf", fails=True).stderr
        self.assertEqual(errors.count("host 'b' is not in the cluster file"), 1)

    def test_slurm_or_a_file_gives_the_shape_and_measurement_the_rest(self):
        found = self.run_job("a|b|c|d", PRINT_TOPOLOGY, PRETEND_SWITCHES="top.l|top.r|top.l|top.r").stdout
        self.assertRegex(found, r"SwitchName=l Nodes=a,c Rate=.*\nSwitchName=r Nodes=b,d Rate=")
        self.write_file("shape.conf", "SwitchName=l Nodes=a,b\nSwitchName=r Nodes=c,unused\nNodeName=b Rate=7Mbit\n")
        found = self.run_job("a|b|c|a", PRINT_TOPOLOGY, TUTTI_CLUSTER="shape.conf").stdout
        self.assertEqual(list_racks(found), ["a,b", "c"])
        self.assertRegex(found, r"SwitchName=l Nodes=a,b Rate=(.|\n)*NodeName=b Rate=7Mbit .*Latency=")

    def test_no_state_of_the_cache_fails_a_job(self):
        self.run_job("a|b|a", PRINT_TOPOLOGY)
        files = sorted((self.directory / "cache/tutti").iterdir())
        self.assertEqual([file.name.split("-")[0] for file in files], ["job", "measurements"])
        for file in files:
            file.write_bytes(file.read_bytes()[:40] + b"\xff")
        for env in [{}, {"XDG_CACHE_HOME": str(files[0])}, {"XDG_CACHE_HOME": "", "HOME": "/no/such/home"}]:
            self.assertIn("Rate=", self.run_job("a|b|a", PRINT_TOPOLOGY, **env).stdout)

    def test_host_names_stay_text(self):
        self.run_job("<b>&\"x|a b#c,d=[1]|<b>&\"x", TUTTI, "probe", "-o", "my.conf", "--svg", "my.svg")
        labels = [element.text for element in ElementTree.parse(self.directory / "my.svg").iter()]
        self.assertIn("<b>&%22x (2 ranks)", labels)
        found = self.run_job("a b#c,d=[1]|<b>&\"x", PRINT_TOPOLOGY, TUTTI_CLUSTER="my.conf").stdout
        self.assertIn("Nodes=<b>&%22x,a%20b%23c%2Cd%3D%5B1%5D", found)

    def test_probe_points_out_a_slow_host_and_shallow_buffers(self):
        self.write_file("my.conf", "NodeName=a,b,c,d,e Rate=100Mbit\nNodeName=b Rate=70Mbit Buffer=64KiB\n"
                        "NodeName=c Rate=50Mbit\n")
        done = self.run_job("a|b|c|d|e", TUTTI, "probe", "--cluster", "my.conf", "--svg", "my.svg")
        self.assertEqual(re.findall(r"(\S+) is much slower", done.stderr), ["c"])
        self.assertRegex(done.stdout, r"NodeName=b .*Buffer=64KiB")
        self.assertIn("buffer 64KiB", (self.directory / "my.svg").read_text())

    def test_probe_refuses_before_it_measures_and_keeps_an_older_file(self):
        older = self.write_file("my.conf", "older")
        errors = self.run_job("a|b", TUTTI, "probe", "-o", older, "--svg", "no/folder.svg", fails=True).stderr
        self.assertEqual(errors.count("cannot write no/folder.svg"), 1)
        self.assertEqual(older.read_text(), "older")
        self.assertFalse((self.directory / "cache").exists())


@unittest.skipUnless(NAMESPACES and OPEN_MPI, "needs user namespaces and Open MPI")
class Emulated(Case):
    def test_probe_measures_every_host_and_its_memory_over_a_network(self):
        cluster = self.write_file("true.conf", "SwitchName=core Nodes=n[0-2]\nNodeName=n[0-2] Rate=100Mbit\n")
        lab = [sys.executable, SOURCE / "bench/lab/lab", cluster, "--mpiexec", MPIEXEC, "--timeout", 100]
        done = self.run_command(*lab, "--place", "block:2", "--", TUTTI, "probe", "--progress",
                                env={"TUTTI_PROBE_SECONDS": PROBE_SECONDS})
        self.assertIn("round 2", done.stderr)
        lines = re.findall(r"^NodeName=(\S+)(.*)", done.stdout, re.MULTILINE)
        self.assertEqual(sorted(host for hosts, _ in lines for host in list_hosts(hosts)), [0, 1, 2], done.stdout)
        for _, figures in lines:
            self.assertRegex(figures, " Rate=.* MemoryRate=")


unittest.main()
