"""The options, settings and JSON fields of 0.2.0, which must all remain.

interface-0.2.0.txt is what Interface.list_interface returned for that release, so never edit it.
"""

import json
import re
import shutil
import unittest
from pathlib import Path

from harness import BUILD, TUTTI, Case

DATA_DIRECTORY = Path(__file__).resolve().parent
HAS_CODED = any(BUILD.glob("lib*/**/tutti/coded.so"))
CODED_COMMANDS = "matvec", "matmul", "sort", "simulate"
ON_THREE_HOSTS = {"TUTTI_CLUSTER": "my.conf", "TUTTI_HOSTS": "n0,n1,n2", "TUTTI_DEVICE_MEMORY": "no"}
PROGRAM = (BUILD / "bench/lab/collbench", 1, "allreduce+f64:65536", "alltoall:4096")
WITH_LATE_RANK = (BUILD / "tests/report/report_patterns", "reduce", "late")


def list_fields(value, path):
    """Yields the path of each field. All items of an array have the array's path."""
    if isinstance(value, dict):
        for key, item in value.items():
            yield f"{path}.{key}"
            yield from list_fields(item, f"{path}.{key}")
    elif isinstance(value, list):
        for item in value:
            yield from list_fields(item, path)


class Interface(Case):
    def setUp(self):
        super().setUp()
        shutil.copy(DATA_DIRECTORY / "probed-0.2.0.conf", self.directory / "my.conf")

    def list_options(self):
        commands = re.findall(r"^  ([a-z]+) +[A-Z]", self.run_tutti("--help").stdout, re.MULTILINE)
        for command in commands:
            if command in CODED_COMMANDS and not HAS_CODED:
                continue
            text = self.run_tutti(command, "--help").stdout
            for short, long, argument in re.findall(r"^  (?:(-.), | {4})(--[\w-]+)(\[?=)?", text, re.MULTILINE):
                yield from (f"{command} {name}{argument}" for name in (short, long) if name)

    def list_settings(self):
        for variable, argument in re.findall(r"^(TUTTI_\w+)=(\S+)", self.run_tutti("settings").stdout, re.MULTILINE):
            yield variable
            yield from (f"{variable}={choice}" for choice in argument.split("|") if "|" in argument)

    def list_json_fields(self):
        self.run_mpiexec(3, TUTTI, "run", "--report=report.json", *PROGRAM, env=ON_THREE_HOSTS)
        self.run_mpiexec(3, TUTTI, "run", "--report=late.json", *WITH_LATE_RANK, env=ON_THREE_HOSTS)
        yield from list_fields(json.loads((self.directory / "late.json").read_text()), "report")

        bench = self.run_mpiexec(3, TUTTI, *"bench bcast --sizes=8B --seconds=100 --json".split(), env=ON_THREE_HOSTS)
        documents = {"report": (self.directory / "report.json").read_text(), "bench": bench.stdout,
                     "explain": self.run_tutti(*"explain allreduce 1MiB --cluster my.conf --json".split()).stdout,
                     "schedule": self.run_tutti(*"schedule --costs 1,2,3,3 --json".split()).stdout}
        for name, text in documents.items():
            yield from list_fields(json.loads(text), name)

    def list_interface(self):
        return {*self.list_options(), *self.list_settings(), *self.list_json_fields()}

    def test_nothing_has_been_removed(self):
        released = set((DATA_DIRECTORY / "interface-0.2.0.txt").read_text().splitlines())
        if not HAS_CODED:
            released = {line for line in released if line.split()[0] not in CODED_COMMANDS}
        self.assertEqual(released - self.list_interface(), set())

    def test_the_algorithms_and_settings_that_it_added(self):
        for forced in ("allreduce", "leaders"), ("alltoall", "hierarchical"), ("alltoall", "grants"):
            self.run_tutti("launch", "-n", 3, "--no-learning", "--keep-order", "--trials=no", "--overlap",
                           "--reductions=fastest", "--hosts=n0,n0,n1", "--report=report.json",
                           "--algorithm=" + "=".join(forced), *PROGRAM,
                           env={**ON_THREE_HOSTS, "OMPI_MCA_rmaps_base_oversubscribe": "1",
                                "PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe"})

            rows = json.loads((self.directory / "report.json").read_text())["collectives"]
            self.assertIn(forced, {(row["collective"], row["served_by"].split(":")[0]) for row in rows})


if __name__ == "__main__":
    unittest.main()
