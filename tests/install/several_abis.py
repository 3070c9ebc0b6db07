"""One prefix with builds for Open MPI, for MPICH 4 and for the standard ABI. This runs in the last of them, and takes
the other two from the directories beside it, where ./dev has built them."""

import json
import os
import unittest
from pathlib import Path

from harness import BUILD, CMAKE_CACHE, SOURCE, Case

OPEN_MPI_BUILD, MPICH_BUILD = BUILD.parent / "openmpi", BUILD.parent / "mpich"
CONDA = Path(CMAKE_CACHE["MPI_C_COMPILER"]).parents[2]
STRESS = "tests/mpi/stress", 1, 60, 4096
OVERSUBSCRIBE = {"OMPI_MCA_rmaps_base_oversubscribe": "1", "PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe"}
ON_THREE_HOSTS = {"TUTTI_HOSTS": "a,b,c", "TUTTI_DEVICE_MEMORY": "no", "TUTTI_ALGORITHM": "allreduce=chain",
                  "TUTTI_REPORT": "report.json", **OVERSUBSCRIBE}
YIELD = {"LD_PRELOAD": str(BUILD / "yield.so")}
ON_INTEL_MPI = {"LD_LIBRARY_PATH": str(CONDA / "intel/lib"), "FI_PROVIDER": "tcp", "FI_TCP_IFACE": "lo", **YIELD}
SUM_IN_PYTHON = "from mpi4py import MPI; MPI.COMM_WORLD.Allreduce(MPI.IN_PLACE, [bytearray(4096), MPI.INT])"


class Prefix(Case):
    def setUp(self):
        super().setUp()
        cmake = CMAKE_CACHE["CMAKE_COMMAND"]
        self.tutti = self.directory / "prefix/bin/tutti"
        self.further_builds = self.directory / "prefix" / CMAKE_CACHE["CMAKE_INSTALL_LIBDIR"] / "tutti"
        self.run_command(cmake, "--install", OPEN_MPI_BUILD, "--prefix", "prefix")
        self.run_command(cmake, "--install", MPICH_BUILD, "--component", "build",
                         "--prefix", self.further_builds / "mpich")
        (self.further_builds / "abi").symlink_to(BUILD)  # it has too few targets to be installed

    def assert_served(self, *command, env=None):
        report = self.directory / "report.json"
        report.unlink(missing_ok=True)
        self.run_command(*command, env={**ON_THREE_HOSTS, **(env or {})})

        document = json.loads(report.read_text())
        self.assertEqual(document["ranks"], 3)
        served = {(row["collective"], row["served_by"]) for row in document["collectives"]}
        self.assertIn(("allreduce", "chain"), served)

    def test_launch_finds_the_launcher_and_the_build(self):
        for build, env in (OPEN_MPI_BUILD, {}), (MPICH_BUILD, YIELD), (BUILD, YIELD):
            with self.subTest(build.name):
                self.assert_served(self.tutti, "launch", "-n", 3, "env", build / STRESS[0], *STRESS[1:], env=env)

    def test_run_through_a_script(self):
        script = self.write_file("script", f'#!/bin/sh\n"$1"/{" ".join(map(str, STRESS))}\n')
        script.chmod(0o755)
        self.assert_served("mpiexec.mpich", "-n", 3, self.tutti, "run", script, MPICH_BUILD, env=YIELD)

        result = self.run_command(self.tutti, "launch", "-n", 2, script, MPICH_BUILD, fails=True,
                                  env={"PATH": f"{CONDA}/ompi5/bin:{os.environ['PATH']}"})
        self.assertRegex(result.stderr, "started the job for openmpi, but the program uses .*libmpich.*--launcher")

    def test_python_that_probes_for_newer_functions(self):
        for environment in "python-ompi5", "python-mpich5":
            with self.subTest(environment):
                self.assert_served(self.tutti, "launch", "-n", 3, "python", "-c", SUM_IN_PYTHON,
                                   env={"PATH": f"{CONDA}/{environment}/bin:{os.environ['PATH']}"})

    def test_the_mpich_build_serves_its_relatives(self):
        for name, runtime in ("mpich5", "mpich5"), ("mpich5", "intel"), ("mvapich", "mvapich"):
            if not (CONDA / runtime).exists():
                continue  # MVAPICH and Intel MPI exist only for x86-64
            with self.subTest(runtime):
                self.run_command("cc", SOURCE / "bench/lab/collbench.c", f"-I{CONDA}/{name}/include", "-o", "app",
                                 f"-L{CONDA}/{name}/lib", f"-Wl,--enable-new-dtags,-rpath,{CONDA}/{name}/lib", "-lmpi",
                                 "-lm")

                # The header of MPICH 5 has datatypes that its relatives lack.
                for tutti in self.tutti, *BUILD.parent.glob("mpich5/bin/tutti"):
                    self.assert_served(CONDA / runtime / "bin/mpiexec", "-n", 3, tutti, "run", "./app", 1,
                                       "allreduce:4096", "alltoall:4096",
                                       env=ON_INTEL_MPI if runtime == "intel" else YIELD)

    @unittest.skipUnless((CONDA / "intel").exists(), "Intel MPI exists only for x86-64")
    def test_the_standard_abi_of_intel_mpi(self):
        self.assert_served(CONDA / "intel/bin/mpiexec", "-n", 3, self.tutti, "run", BUILD / STRESS[0], *STRESS[1:],
                           env=ON_INTEL_MPI)

    def test_commands_follow_their_launcher(self):
        for mpiexec, library in ("mpiexec.openmpi", "Open MPI"), ("mpiexec.mpich", "MPICH"):
            result = self.run_command(mpiexec, "-n", 2, self.tutti, "bench", "bcast", "--sizes=8B", "--json",
                                      env=OVERSUBSCRIBE)
            document = json.loads(result.stdout)
            self.assertEqual(document["ranks"], 2)
            self.assertIn(library, document["mpi"]["library"])
        self.assertRegex(self.run_command(self.tutti, "--version").stdout, r"Open MPI.*\nand for abi.*\nand for mpich")

    @unittest.skipUnless((BUILD.parent / "ompi5").exists(), "needs the build for Open MPI 5")
    def test_commands_follow_the_release_of_their_launcher(self):
        (self.further_builds / "ompi5").symlink_to(BUILD.parent / "ompi5")
        for mpiexec, library in ("mpiexec.openmpi", "Open MPI v4"), (CONDA / "ompi5/bin/mpiexec", "Open MPI v5"):
            result = self.run_command(mpiexec, "-n", 2, self.tutti, "bench", "bcast", "--sizes=8B", "--json",
                                      env=OVERSUBSCRIBE)
            self.assertIn(library, json.loads(result.stdout)["mpi"]["library"])

    def test_a_program_links_to_a_further_build(self):
        libraries = self.further_builds / "mpich" / CMAKE_CACHE["CMAKE_INSTALL_LIBDIR"]
        flags = self.run_command("pkg-config", "--cflags", "--libs", "tutti",
                                 env={"PKG_CONFIG_PATH": str(libraries / "pkgconfig")}).stdout
        self.run_command("cc", SOURCE / "examples/collectives/histogram.c", *flags.split(), "-lm", "-o", "histogram")
        self.assert_served("mpiexec.mpich", "-n", 3, "./histogram", env=YIELD)
        self.assert_served(self.tutti, "launch", "-n", 3, "./histogram", env=YIELD)


if __name__ == "__main__":
    unittest.main()
