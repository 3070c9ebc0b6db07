"""tutti in someone else's process: other bindings, sanitizers, children, module files, and reports that never come."""

import shutil
import unittest

from harness import MPIEXEC, OPEN_MPI, PROGRAMS, TUTTI
from jobs import C, DIRECTORY, Job, get_expected_calls, get_run_command

MPICC = MPIEXEC.replace("mpiexec", "mpicc")
OTHER_MPICC = shutil.which("mpicc.mpich" if OPEN_MPI else "mpicc.openmpi")
RUNS_ITS_ARGUMENT = """
#include <mpi.h>
#include <stdlib.h>
int main(int argc, char **argv)
{
    if (getenv("LEAVE_EARLY")) return 0;
    getenv("SKIP_WRAPPER") ? PMPI_Init(0, 0) : MPI_Init(0, 0);
    int failed = argc > 1 && system(argv[1]);
    return MPI_Finalize() || failed;
}
"""


@unittest.skipUnless(OPEN_MPI, "MPICH's bindings lead to the C wrappers")
class Bindings(Job):
    def assert_served(self, flags, env=None, other_collectives=()):
        source = DIRECTORY / "mock_binding.c"
        self.run_command(MPICC, *flags, "-shared", "-fPIC", source, "-o", "binding.so")
        self.run_command(MPICC, *flags, "-DCALLER", source, self.directory / "binding.so", "-o", "app")
        result = self.run_mpiexec(3, "env", *(env or []), *get_run_command(3, "--report=report.json", "--record=t.mtx"),
                                  "./app")
        self.assertEqual(result.stdout, "15\n")
        self.assertEqual(self.count_served_calls(), {(name, "ring"): 1 for name in ("allreduce", *other_collectives)})
        self.assertIn("total-bytes 8\n", (self.directory / "t.mtx").read_text())

    def test_sentinels_in_every_mangling(self):
        for mangle in str.lower, str.upper, lambda name: name + "__":
            with self.subTest(mangle("name")):
                self.assert_served([f"-DSENTINEL={mangle('mpi_fortran_in_place')}", f"-DSEND={mangle('mpi_send')}",
                                    f"-DALLREDUCE={mangle('mpi_allreduce')}"])

    def test_buffers_as_descriptors(self):
        self.assert_served([], env=[f"LD_PRELOAD={PROGRAMS}/wrappers_descriptors.so"], other_collectives=["iallreduce"])


class Process(Job):
    def setUp(self):
        super().setUp()
        self.write_file("app.c", RUNS_ITS_ARGUMENT)

    def test_a_program_with_address_sanitizer(self):
        self.run_command(MPICC, "-fsanitize=address", DIRECTORY / "calls.c", "-o", "app")
        environment = {
            "ASAN_OPTIONS": "detect_leaks=0:replace_intrin=0",  # MPICH 5 copies too much in its own MPI_Init
            "OMPI_MCA_memory": "^patcher",  # Open MPI 5's hooks crash with GCC 16's sanitizer, also without tutti
        }
        self.run_mpiexec(2, *get_run_command(2, "--report=report.json"), "./app", env=environment)
        self.assertEqual(self.count_served_calls(), get_expected_calls(2))

    @unittest.skipUnless(OTHER_MPICC, "needs the other family of MPI")
    def test_a_child_may_use_another_mpi(self):
        self.run_command(MPICC, "app.c", "-o", "app")
        self.run_command(OTHER_MPICC, "app.c", "-o", "child")
        child = 'echo "<$LD_PRELOAD>" && env -i LD_PRELOAD="$LD_PRELOAD" PATH="$PATH" UCX_TLS=self ./child'
        result = self.run_tutti("run", "--record=t.mtx", "./app", child, env={"LD_PRELOAD": "libm.so.6"})
        self.assertEqual(result.stdout, "<libm.so.6>\n")

    def test_a_missing_report_is_explained_once(self):
        self.run_command(MPICC, "app.c", "-o", "app")
        self.write_file("static.c", "int main(void) { return 0; }")
        self.run_command("cc", "static.c", "-static", "-o", "static")
        for program, env, cause in [
            (["./static"], {}, "'./static' is statically linked"),
            (["./app"], {"LEAVE_EARLY": "1"}, "'./app' ended without calling MPI_Init"),
            (["./app"], {"SKIP_WRAPPER": "1"}, "calls PMPI_Init itself"),
            (["sh", "-c", "LD_PRELOAD=${LD_PRELOAD##*libtutti_preload.so*[0-9]} ./app"], {}, "drops LD_PRELOAD"),
        ]:
            with self.subTest(cause):
                errors = self.run_mpiexec(2, TUTTI, "run", "--report", *program, env=env).stderr
                self.assertEqual(errors.count("no report"), 1, errors)
                self.assertIn(cause, errors)
        self.assertNotIn("no report", self.run_mpiexec(2, TUTTI, "run", "--report", "bash", "-c", "./app; true").stderr)

    def test_tasks_that_are_each_alone_are_pointed_out(self):
        slurm = {"SLURM_NTASKS": "4"}
        self.assertIn("4 tasks for this job, but each is alone", self.run_tutti("run", *C, env=slurm).stderr)
        self.assertEqual(self.run_mpiexec(1, TUTTI, "run", *C, env={"SLURM_NTASKS": "4"}).stderr, "")


class Settings(Job):
    def test_only_near_misses_are_refused(self):
        self.run_tutti("settings",
                       env={f"TUTTI_{name}": "/opt" for name in "ROOT HOME DIR VERSION LIB REPO PATH".split()})
        near_misses = ("CLUTSER", "CLUSTER"), ("HOST", "HOSTS"), ("report", "REPORT"), ("PROBE", "PROBE_SECONDS")
        for typed, expected in near_misses:
            result = self.run_tutti("settings", env={f"TUTTI_{typed}": "1"}, fails=True)
            self.assertIn(f"TUTTI_{typed} is not a setting; did you mean TUTTI_{expected}?", result.stderr)

    def test_yes_and_no_are_not_file_names(self):
        for value, printed in ("0", False), ("No", False), ("1", True):
            result = self.run_mpiexec(2, TUTTI, "run", *C, env={"TUTTI_REPORT": value, "TUTTI_RECORD": "off"})
            self.assertEqual("bcast" in result.stderr, printed)
            self.assertEqual([path.name for path in self.directory.iterdir() if path.is_file()], [])
        self.assertIn("takes a file's name", self.run_tutti("settings", env={"TUTTI_RECORD": "yes"}, fails=True).stderr)


if __name__ == "__main__":
    unittest.main()
