"""The commands, options, variables and algorithm names in the manual of 0.1.0, which must all keep working."""

import json
import re
import shutil
import unittest
from pathlib import Path
from typing import Any

import numpy
from harness import BUILD, TUTTI, Case

DATA_DIRECTORY = Path(__file__).resolve().parent
HAS_CODED = any(BUILD.glob("lib*/**/tutti/coded.so"))
ON_FOUR_HOSTS = {"TUTTI_CLUSTER": "my.conf", "TUTTI_HOSTS": "n0,n1,n2,n3", "TUTTI_DEVICE_MEMORY": "no"}
PROGRAM = (BUILD / "bench/lab/collbench", 1, "allreduce+f64:65536", "alltoall:4096")

SETTINGS = {"cluster": "my.conf", "algorithm": "alltoall=pairwise,bcast=host", "reductions": "host",
            "report": "report.json", "record": "traffic.mtx", "reorder": "yes", "probe-seconds": "0",
            "handshake-seconds": "60", "device-memory": "no", "hosts": "n[0-3]"}

VECTOR_COLLECTIVES = "bcast reduce allreduce barrier"
BLOCK_COLLECTIVES = "allgather allgatherv reduce_scatter_block reduce_scatter allreduce"
INCAST_COLLECTIVES = "alltoall alltoallv gather gatherv"
ALGORITHMS = [
    (VECTOR_COLLECTIVES, "chain knomial:4 tree:2 gateway fnf optimal ecef throughput:2"),
    ("allreduce", "relay"),
    ("bcast reduce", "circulant"),
    (BLOCK_COLLECTIVES, "ring:1 ring:2 direct bruck:3 bruck-mapped:3 doubling doubling-mapped"),
    ("allgather allgatherv", "funnel:2"),
    (INCAST_COLLECTIVES + " scatter scatterv", "pairwise"),
    (INCAST_COLLECTIVES, "credit delay"),
    ("alltoall", "bruck:3:2"),
    ("alltoall alltoallv gather scatter", "aggregate:1 aggregate:2 aggregate:99"),
]


class Released(Case):
    def setUp(self) -> None:
        super().setUp()
        shutil.copy(DATA_DIRECTORY / "probed.conf", self.directory / "my.conf")

    def get_output(self, line: str, rank_count: int = 0, **options: Any) -> str:
        arguments = line.split()
        result = self.run_mpiexec(rank_count, TUTTI, *arguments,
                                  **options) if rank_count else self.run_tutti(*arguments, **options)
        return str(result.stdout)

    def assert_keys(self, document: dict[str, Any], keys: str) -> None:
        self.assertLessEqual(set(keys.split()), set(document))

    def assert_svg_complete(self, name: str) -> None:
        self.assertIn("</svg>", (self.directory / name).read_text())


class Collectives(Released):
    def assert_settings_applied(self) -> None:
        report = json.loads((self.directory / "report.json").read_text())
        self.assert_keys(report, "ranks job_seconds collective_seconds collectives late")
        self.assert_keys(report["collectives"][0],
                         "collective min_bytes max_bytes calls bytes seconds floor_seconds served_by")
        served = {(row["collective"], row["served_by"].split(":")[0]) for row in report["collectives"]}
        self.assertLessEqual({("alltoall", "pairwise"), ("allreduce", "host")}, served)
        self.assertRegex((self.directory / "traffic.mtx").read_text(), r"(?s)% tutti-traffic 1\n.*% host 4 n3\n")

    def test_settings_as_options(self) -> None:
        self.run_mpiexec(4, TUTTI, "run", *(f"--{name}={value}" for name, value in SETTINGS.items()), *PROGRAM)
        self.assert_settings_applied()

    def test_settings_as_variables(self) -> None:
        variables = {"TUTTI_" + name.upper().replace("-", "_"): value for name, value in SETTINGS.items()}
        self.run_mpiexec(4, TUTTI, "run", *PROGRAM, env=variables)
        self.assert_settings_applied()
        self.assertLessEqual(set(variables), set(re.findall(r"TUTTI_\w+", self.get_output("settings"))))

    def test_the_other_values_of_settings(self) -> None:
        for arguments in ("--report --reorder --reductions=tutti --device-memory=detect",
                          "--report=- --reorder=no --device-memory=yes "
                          "--algorithm bcast=chain --algorithm reduce=host"):
            self.assertIn("served by", self.run_mpiexec(2, TUTTI, "run", *arguments.split(), *PROGRAM).stderr)

    def test_each_algorithm_serves_its_collectives(self) -> None:
        for collectives, names in ALGORITHMS:
            for name in names.split():
                with self.subTest(name):
                    forced = ",".join(f"{collective}={name}" for collective in collectives.split())
                    line = f"bench {collectives} --sizes 64B --seconds 100 --json --algorithm {forced}"
                    cases = json.loads(self.get_output(line, 4, env=ON_FOUR_HOSTS))["cases"]
                    self.assertEqual([(case["served_by"].split(":")[0], case["tutti_right"]) for case in cases],
                                     [(name.split(":")[0], True)] * len(collectives.split()))

    def test_bench(self) -> None:
        line = "bench bcast --sizes 8B,1KiB --cluster my.conf --svg times.svg --json"
        result = json.loads(self.get_output(line, 4, env=ON_FOUR_HOSTS))
        self.assert_keys(result, "ranks hosts cases")
        self.assert_keys(result["cases"][1], "collective bytes floor_seconds host_seconds tutti_seconds served_by "
                                             "repetitions host_right tutti_right")
        self.assert_svg_complete("times.svg")

    def test_probe(self) -> None:
        self.get_output("probe -o new.conf --svg tree.svg --cluster my.conf --probe-seconds 1 --progress", 2,
                        env={"TUTTI_HOSTS": "n0,n1"})
        self.assertIn("floor", self.get_output("explain bcast 256KiB --cluster new.conf").lower())
        self.assert_svg_complete("tree.svg")

    def test_explain(self) -> None:
        for placement, rank_count in ("block:16", 192), ("cyclic:2", 24), ("n0,n1,n1", 3), ("0,5,7", 3):
            result = json.loads(self.get_output(f"explain bcast 256KiB --cluster my.conf --place {placement} --root 1 "
                                                "--algorithm bcast=chain --svg plan.svg --json"))
            self.assertEqual((result["ranks"], result["root"], result["choice"]["algorithm"]), (rank_count, 1, "chain"))
        self.assert_keys(result, "collective bytes hosts floor candidates plan")
        self.assert_keys(result["floor"], "seconds link")
        self.assert_keys(result["candidates"][0], "algorithm seconds segment_bytes")
        self.assert_keys(result["plan"]["links"][0], "name bytes_per_second bytes_out bytes_in")
        self.assert_keys(result["plan"]["sends"][0], "from to bytes start end")
        self.assert_svg_complete("plan.svg")

    def test_schedule(self) -> None:
        for options in ("--costs 1,2,3,3,3,3,3 --limit 99999 --rules all --json", "-c 1,2,3,3,3,3,3 -r bound -j",
                        "-c 1,2,3,3,3,3,3 -l 99999 -r none -j"):
            result = json.loads(self.get_output(f"schedule {options}"))
            self.assertEqual((result["fnf"], result["optimal"]), (5, 4))
            self.assert_keys(result, "best bound certificate nodes fnf_tree best_tree")

    def test_place(self) -> None:
        shutil.copy(DATA_DIRECTORY / "recording.mtx", self.directory)
        for options in ("--cluster my.conf --output hosts --slots 3 --hosts n[0-3]",
                        "-c my.conf -o hosts -s 3 -H n[0-3]"):
            self.get_output(f"place recording.mtx {options}")
            self.assertCountEqual((self.directory / "hosts").read_text().split(), ["n0", "n1", "n2", "n3"] * 3)


@unittest.skipUnless(HAS_CODED, "built without coded products")
class Coded(Released):
    def assert_product(self, command: str, rank_count: int, options: str, dtype: str = "float64") -> None:
        a, b = numpy.random.default_rng(1).integers(0, 9, (2, 24, 24)).astype(dtype)
        numpy.save(self.directory / "A.npy", a)
        numpy.save(self.directory / "B.npy", b)
        (self.directory / "C.npy").unlink(missing_ok=True)
        with self.subTest(options):
            self.get_output(f"{command} A.npy B.npy -o C.npy {options}", rank_count)
            numpy.testing.assert_allclose(numpy.load(self.directory / "C.npy"), a @ b, rtol=1e-9)

    def test_matvec(self) -> None:
        for code in "mds lt raptor lt-feedback replicate steal".split():
            self.assert_product("matvec", 4, f"--code {code} --storage 2 --tolerance 1e-10 --quiet")
        self.assert_product("matvec", 4, "--code none -q --stall 1,2-3:0.01")
        for route in "xor", "none", "auto":
            self.assert_product("matvec", 5, f"--code unified --wait-for 3 --storage 3 --shuffle {route}")

    def test_matvec_over_the_binary_field(self) -> None:
        vector = numpy.arange(60000, 60024, dtype="uint16")
        numpy.save(self.directory / "A.npy", numpy.eye(24, dtype="uint16")[::-1])
        numpy.save(self.directory / "x.npy", vector)
        self.get_output("matvec A.npy x.npy --output y.npy --code walsh", 4)
        numpy.testing.assert_array_equal(numpy.load(self.directory / "y.npy"), vector[::-1])

    def test_matmul(self) -> None:
        self.assert_product("matmul", 5, "--stragglers 2")
        for code, split in (("khatri-rao", "2,1,1"), ("entangled", "1,2,1"), ("polynomial", "2,1,1"),
                            ("matdot", "1,2,1"), ("polydot", "1,2,1"), ("product", "2,1,1"), ("none", "2,1,2")):
            self.assert_product("matmul", 5, f"--code {code} --split {split}")
        self.assert_product("matmul", 5, "--code packed --split 2,2,1", "int64")

    def test_sort(self) -> None:
        generator = numpy.random.default_rng(1)
        records = [generator.bytes(100) for _ in range(300)]
        for options in "--output out --replicas 2 --code xor --quiet", "-o out -r 2 -c none -q", "-o out --code auto":
            (self.directory / "in").write_bytes(b"".join(records))
            self.get_output(f"sort in {options}", 3)
            self.assertEqual((self.directory / "out").read_bytes(), b"".join(sorted(records)))
            (self.directory / "out").unlink()

    def test_simulate(self) -> None:
        for options in "--workers 12 --model start --stragglers 2", "-n 18 --storage 6 --model rate --split 2,2,2":
            self.assertRegex(self.get_output(f"simulate {options} --rate 2 --trials 5 --svg codes.svg"),
                             "(?s)mds.*entangled")
            self.assert_svg_complete("codes.svg")


if __name__ == "__main__":
    unittest.main()
