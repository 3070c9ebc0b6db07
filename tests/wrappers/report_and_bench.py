"""The figures of `tutti run --report` and `tutti bench`, on a cluster whose lower bounds are easy to work out."""

import json
import os
import unittest
from xml.etree import ElementTree

from harness import BUILD, PROGRAMS, TUTTI
from jobs import ALGORITHMS, C, FORCED, Job, get_run_command, get_preload_command

RATE = 1e9  # bytes per second
CLUSTER = "SwitchName=top Nodes=a,b,c\nNodeName=a,b,c Rate=8Gbit\n"
ON_CLUSTER = {"TUTTI_HOSTS": "a,b,c", "TUTTI_DEVICE_MEMORY": "no"}
PATTERNS = BUILD / "tests/report/report_patterns"


class Report(Job):
    def get_calls_by_kind(self):
        return {row["kind"]: row for row in self.read_report()["calls"]}

    def test_json_has_sizes_and_lower_bounds(self):
        cluster_path = self.write_file("c.conf", CLUSTER)
        self.run_mpiexec(3, *get_run_command(3, "--report=report.json", "--cluster", cluster_path), *C)

        report = self.read_report()
        rows = {row["collective"]: row for row in report["collectives"]}
        self.assertEqual([rows["bcast"][key] for key in ("calls", "bytes", "min_bytes", "max_bytes")], [6, 96, 0, 64])
        # Ranks 0 and 2 share host a, so two blocks of 16 bytes cross each way; to or from rank 1 as the root, two also.
        for collective, block_count in ("bcast", 6), ("alltoall", 2), ("gather", 4), ("gatherv", 4), ("scatterv", 4):
            self.assertAlmostEqual(rows[collective]["floor_seconds"] * RATE / 16, block_count, 3, collective)
        self.assertAlmostEqual(sum(row["seconds"] for row in report["collectives"]), report["collective_seconds"], 3)

    def test_the_table_is_on_standard_error_once(self):
        result = self.run_mpiexec(3, *get_run_command(3, "--report"), PATTERNS, "reduce", "late")
        self.assertEqual(result.stdout, "")
        self.assertEqual(result.stderr.count("tutti: MPI took"), 1)
        self.assertRegex(result.stderr, r"\nallreduce +<=64B +4 +16B .* ring \(75%\)\n")
        self.assertEqual(result.stderr.count("\nallreduce"), 1)
        self.assertIn("Rank 1 on b kept the others waiting", result.stderr)

    def test_the_time_is_found_in_every_kind_of_call(self):
        self.run_with_report([[PROGRAMS / "wrappers_waits"]] * 2)

        report, kinds = self.read_report(), self.get_calls_by_kind()
        self.assertEqual({kind: row["calls"] for kind, row in kinds.items()}, {
            "collectives": 2, "other collectives": 2, "point-to-point": 3, "non-blocking calls": 3, "waiting": 3,
            "one-sided": 10, "file I/O": 6, "communicators": 2})
        for kind in set(kinds) - {"non-blocking calls"}:  # rank 0 waits for rank 1's 40 ms, and these are means
            self.assertGreater(kinds[kind]["seconds"], 0.005, kind)
        self.assertAlmostEqual(sum(row["seconds"] for row in kinds.values()), report["mpi_seconds"], 3)
        self.assertLess(report["mpi_seconds"], report["job_seconds"])
        self.assertEqual([(late["rank"], late["host"]) for late in report["late"]], [(1, "b")])

    def test_fortran_calls_are_timed_once(self):
        self.run_with_report([C] * 2)
        expected_count = self.get_calls_by_kind()["collectives"]["calls"]

        self.run_with_report([[PROGRAMS / "with_mpif_h"], [PROGRAMS / "with_mpi_f08"]])
        self.assertEqual(self.get_calls_by_kind()["collectives"]["calls"], expected_count)

    def test_fortran_marks_regions(self):
        self.run_with_report([[PROGRAMS / name] for name in ("with_mpif_h", "with_mpi", "with_mpi_f08")])
        self.assertEqual([(region["name"], region["entries"]) for region in self.read_report()["regions"]],
                         [("level 7", 3)])

    def test_the_advice_names_the_link_the_saving_and_the_command(self):
        # The link is so slow on paper that the predicted saving is a large part of any run.
        self.write_file("c.conf", "SwitchName=l Nodes=a,c\nSwitchName=r Nodes=b,d\nSwitchName=l,r Rate=8kbit\n")
        errors = self.run_mpiexec(4, TUTTI, "run", "--report", "--cluster=c.conf", "--hosts=a,b,c,d", PATTERNS,
                                  "exchange", "late").stderr
        self.assertRegex(errors, r"The busiest link, \w+( of)? [lr] at 8kbit, carried 2MiB .* takes 2.1e\+03 s")
        self.assertIn("Placement would save about", errors)
        self.assertIn(f"Next: tutti launch -n 4 {PATTERNS} exchange late\n", errors)
        self.assertRegex(errors, r"\nbarrier .* - ")  # latency bounds it, so it has no ratio to the lower bound


class Bench(Job):
    """--seconds is an upper limit. It is generous, so that a slow machine only makes fewer repetitions."""

    def run_bench(self, *arguments, wrapper=(), **options):
        cluster_path = self.write_file("c.conf", CLUSTER)
        return self.run_mpiexec(3, *wrapper, TUTTI, "bench", "--cluster", cluster_path, "--seconds=24", *arguments,
                                env=ON_CLUSTER, **options)

    def test_every_collective_is_checked_and_drawn(self):
        output = self.run_bench(*FORCED, "--sizes=1600,3", "--algorithm", ALGORITHMS, "--json", "--svg=b.svg").stdout

        result = json.loads(output)
        cases = {(case["collective"], case["bytes"]): case for case in result["cases"]}
        self.assertEqual((result["ranks"], result["hosts"], len(cases)), (3, 3, 31))
        for (collective, _), case in cases.items():
            expected = "host: no gain predicted" if "scan" in collective else FORCED[collective]  # short sums of reals
            self.assertIn(case["served_by"], [expected, *["subtrees", "exchange"] * ("reduce" in collective)])
            self.assertEqual((case["host_right"], case["tutti_right"]), (True, True))
            self.assertGreater(min(case["host_seconds"], case["tutti_seconds"]), 0)

        blocks = {"bcast": 1, "allreduce": 4 / 3, "allgather": 2, "allgatherv": 2.5, "alltoallv": 2.5, "gatherv": 2.5}
        for collective, count in blocks.items():
            self.assertAlmostEqual(cases[collective, 1600]["floor_seconds"] * RATE / 1600, count, 3, collective)
        texts = ElementTree.parse(self.directory / "b.svg").getroot().itertext()
        self.assertLessEqual(set(FORCED) - {"barrier"}, set(texts))

    def test_json_describes_the_system_without_naming_hosts(self):
        result = json.loads(self.run_bench("barrier", "--json").stdout)
        version = self.run_tutti("--version").stdout
        self.assertEqual(version, f"tutti {result['version']}\nbuilt for {result['mpi']['library']}\n")
        self.assertRegex(result["mpi"]["standard"], r"^\d+\.\d+$")

        machine, system = result["machine"], os.uname()
        self.assertEqual((machine["architecture"], machine["kernel"]), (system.machine, system.release))
        self.assertEqual(machine["cpus"], os.sysconf("SC_NPROCESSORS_ONLN"))
        self.assertEqual(machine["memory_bytes"], os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGESIZE"))
        self.assertNotIn(f'"{system.nodename}"', json.dumps(result))

        layout = result["layout"]
        self.assertEqual((layout["measured"], sorted(layout["host_of_rank"])), (False, [0, 1, 2]))
        nodes = [(node["ranks"], node["parent"], node.get("bytes_per_second")) for node in layout["nodes"]]
        self.assertEqual(nodes, [(1, 3, RATE)] * 3 + [(3, None, None)])
        self.assertNotIn('"top"', json.dumps(result))

    def test_the_table_has_a_conclusion_and_says_what_was_skipped(self):
        table = self.run_bench("MPI_Bcast", "--algorithm=bcast=chain", "--sizes", "1KiB", "8GiB").stdout
        self.assertRegex(table, r"\nbcast +1KiB .* chain\nbcast +8GiB .* skipped: ")
        self.assertIn("tutti takes 1 of 1 cases", table)
        self.assertIn("not for whole programs", table)

    def test_one_rank_without_a_launcher(self):
        self.assertIn("it would change nothing", self.run_tutti("bench", "--sizes=8").stdout)

    def test_wrong_values_are_a_failure(self):
        result = self.run_bench("gather", "--sizes=64", "--algorithm=gather=pairwise",
                                wrapper=get_preload_command("faulty_host", in_front=True), fails=True)
        self.assertIn("WRONG VALUES", result.stdout)
        self.assertIn("the native MPI gave wrong values for gather of 64 bytes", result.stderr)

    def test_bad_arguments(self):
        for argument, message in [("sort", "not one of the collectives"), ("--sizes=1,,2", "--sizes"),
                                  ("--sizes=0", "from 1 byte"), ("--svg=absent/b.svg", "cannot write absent/b.svg")]:
            self.assertIn(message, self.run_tutti("bench", argument, fails=True).stderr)


if __name__ == "__main__":
    unittest.main()
