"""A job that tutti cannot serve runs without it, and one line says why. Only a few mistakes end a job."""

import os
import shutil
import time
import unittest

from harness import OPEN_MPI, TUTTI
from jobs import C, DIRECTORY, PYTHON, Job, is_mpi4py_for_open_mpi, get_run_command

OTHER = "mpich" if OPEN_MPI else "openmpi"  # as in the names of Debian's compilers
NO_BUILD = "this installation has no build for .*-DMPI_C_COMPILER"
DRAIN_TIMEOUT_SECONDS = 3  # as in src/transport/abort.c
STATIC_MPI = """
const char *volatile message = "MPII_Init_thread";
int PMPI_Init(void) { return !message; }
int main(void) { return PMPI_Init(); }
"""
RENAMED_MPI = """
#include <stdio.h>
int MPI_Init(void *argc, void *argv) { return puts("native") < 0; }
int PMPI_Get_library_version(char *version, int *length) { return 1; }
"""
LOADS_ITS_MPI = """
#include <dlfcn.h>
int main(int argc, char **argv)
{
    for (int i = 1; i < argc; i++) dlopen(argv[i], RTLD_NOW | RTLD_LOCAL);
    return ((int (*)(void *, void *))dlsym(dlopen(0, RTLD_NOW), "MPI_Init"))(0, 0);
}
"""
PROBES_FUNCTIONS = """
#include <dlfcn.h>
#include <stdio.h>
int MPI_Init(void *, void *);
int MPI_Send_c(void) __attribute__((weak));
int main(void)
{
    MPI_Init(0, 0);
    printf("%d %d\\n", !!MPI_Send_c, !!dlsym(dlopen(0, RTLD_NOW), "MPI_Bcast_init"));
}
"""


class Unserved(Job):
    def assert_runs_without_tutti(self, reason, *program, **options):
        """Returns the program's standard output."""
        result = self.run_tutti("run", *program, **options)
        self.assertRegex(result.stderr, rf"\Atutti: the job (runs|ran) without tutti: .*{reason}")
        self.assertEqual(result.stderr.count("tutti: the job"), 1)
        return result.stdout

    def build_mock_mpi(self, soname, *flags, source=RENAMED_MPI):
        """Also builds the programs `linked` and `loading`."""
        self.write_file("mpi.c", source)
        self.write_file("linked.c", PROBES_FUNCTIONS)
        self.write_file("loading.c", LOADS_ITS_MPI)
        self.run_command("cc", "-shared", "-fPIC", "mpi.c", *flags, f"-Wl,-soname,{soname}", "-o", soname)
        self.run_command("cc", "-fPIE", "-pie", "linked.c", f"./{soname}", "-Wl,-rpath,$ORIGIN,-z,now", "-o", "linked")
        self.run_command("cc", "loading.c", "-o", "loading")

    @unittest.skipUnless(shutil.which(f"mpifort.{OTHER}"), "needs the other family of MPI")
    def test_a_program_of_the_other_family(self):
        fortran = [f"mpifort.{OTHER}", DIRECTORY / "calls.F90", "-fallow-argument-mismatch", "-w"]
        for compiler in [f"mpicc.{OTHER}", DIRECTORY / "calls.c"], fortran, [*fortran, "-DHEADER"], [*fortran, "-DF08"]:
            with self.subTest(compiler):
                self.run_command(*compiler, "-o", "other")
                self.assert_runs_without_tutti(NO_BUILD, "./other")

    @unittest.skipUnless(is_mpi4py_for_open_mpi() == (not OPEN_MPI), "needs an mpi4py of the other family")
    def test_python_of_the_other_family(self):
        self.assert_runs_without_tutti(NO_BUILD, *PYTHON)

    def test_an_unknown_mpi_keeps_its_functions_and_gains_none(self):
        for soname in "libmpi.so.99", "libvendor.so.3", "libmpi_abi.so.99":
            with self.subTest(soname):
                self.build_mock_mpi(soname)
                self.assertEqual(self.assert_runs_without_tutti(soname, "./linked"), "native\n0 0\n")
                self.assertEqual(self.assert_runs_without_tutti(soname, "./loading", f"./{soname}"), "native\n")

    def test_an_mpi_that_lacks_functions(self):
        markers = ["ompi_mpi_comm_world"] if OPEN_MPI else ["MPIR_Dup_fn", "MPIR_Err_create_code"]
        self.build_mock_mpi("libmpi.so.40", source=RENAMED_MPI + "".join(f"int {name};" for name in markers))
        self.assertEqual(self.assert_runs_without_tutti("does not load.*undefined symbol", "./linked"), "native\n0 0\n")

    def test_two_mpis_in_one_process(self):
        self.build_mock_mpi("libfirst.so")
        self.build_mock_mpi("libsecond.so")
        self.assert_runs_without_tutti("two MPI libraries", "./loading", "./libfirst.so", "./libsecond.so")

    def test_a_serial_program_with_stubs(self):
        self.build_mock_mpi("libstubs.so", "-DPMPI_Get_library_version=unrelated")
        self.assertEqual(self.assert_runs_without_tutti("no MPI", "./loading", "./libstubs.so"), "native\n")

    def test_a_statically_linked_mpi(self):
        self.write_file("static.c", STATIC_MPI)
        for flags in [], ["-s"], ["-static", "-s"]:
            with self.subTest(flags):
                self.run_command("cc", "static.c", *flags, "-o", "app")
                self.assert_runs_without_tutti("statically linked.*link it to the shared MPI", "./app")
        self.assert_runs_without_tutti("statically linked with", "app", env={"PATH": f"/bin:{self.directory}"})
        self.assert_runs_without_tutti("runs a statically linked program", "sh", "-c", "./app")

    def test_a_program_without_mpi_gets_one_line_for_all_ranks(self):
        result = self.run_mpiexec(3, TUTTI, "run", "echo", "rank")
        self.assertEqual(result.stdout, "rank\n" * 3)
        self.assertRegex(result.stderr, r"\Atutti: the job ran without tutti: 'echo' started no MPI.*\n\Z")

    def test_a_host_that_the_cluster_file_lacks(self):
        self.write_file("site.conf", "SwitchName=s Nodes=elsewhere[0-1]\nNodeName=elsewhere[0-1] Rate=1Gbit\n")
        result = self.run_mpiexec(3, TUTTI, "run", "--cluster=site.conf", "--report", "--record=t.mtx", "--reorder",
                                  "--overlap", "--hang-seconds=100", *C)
        self.assertRegex(result.stderr, r"\Atutti: the job runs without tutti: .*not in the cluster.*\n\Z")


class Refusals(Job):
    def get_refusal(self, *program):
        result = self.run_tutti("run", *program, fails=True)
        self.assertIn(result.returncode, (1, 126, 127), result.stderr)
        return result.stderr

    def test_wrappers_and_their_options_pass(self):
        self.write_file("wrapper.c", "int main(void) { return 0; }")
        self.run_command("cc", "wrapper.c", "-static", "-o", "wrapper")
        self.run_tutti("run", "./wrapper")
        self.write_file("script", '#!/bin/sh\necho "$@"\n').chmod(0o755)
        self.assertEqual(self.run_tutti("run", "./script", "--report", "--help").stdout, "--report --help\n")

    def test_a_missing_program(self):
        self.write_file("app", "").chmod(0o644)
        self.assertRegex(self.get_refusal("absent"), "'absent': No such file.*PATH")
        self.assertRegex(self.get_refusal("./absent"), "'./absent': No such file.*on every host")
        self.assertRegex(self.get_refusal("./app"), "'./app': Permission denied.*executable")
        self.assertIn("which program", self.run_tutti("run", "--report", fails=True).stderr)

    def test_tutti_on_only_some_ranks(self):
        wrapped = [TUTTI, "run", "--handshake-seconds=0.5", *C]
        for commands, missing_rank in ([wrapped, wrapped, wrapped, C], 3), ([C, wrapped], 0):
            result = self.launch_ranks(commands, fails=True, timeout=30)
            self.assertIn(f"rank {missing_rank} shows no sign of tutti, so the job ends; every rank must start",
                          result.stderr)
            self.assertEqual(result.stderr.count("shows no sign"), 1)

    def test_an_abort_waits_until_its_message_is_read_but_not_for_ever(self):
        os.mkfifo(self.directory / "unread")
        wrapped = ["sh", "-c", 'exec "$@" 2<>unread', "sh", TUTTI, "run", "--handshake-seconds=0.1", *C]
        start_time = time.monotonic()
        self.launch_ranks([C, wrapped], fails=True, timeout=60)
        self.assertGreater(time.monotonic() - start_time, DRAIN_TIMEOUT_SECONDS)

    def test_a_report_that_cannot_be_written_ends_the_job_at_its_start(self):
        result = self.run_mpiexec(2, *get_run_command(2, "--report=absent/report.json"), *C, fails=True)
        self.assertEqual(result.stderr.count("cannot write absent/report.json"), 1)


if __name__ == "__main__":
    unittest.main()
