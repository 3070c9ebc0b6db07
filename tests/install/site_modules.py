"""What docs/administrators.md tells a site to do, with Lmod: tutti in unchanged jobs, and one measurement for all."""

import os
import unittest
from pathlib import Path

from harness import BUILD, CMAKE_CACHE, MPIEXEC, NAMESPACES, OPEN_MPI, SOURCE, Case

LMOD = Path("/usr/share/lmod/lmod/init/bash")
LAB = SOURCE / "bench/lab"
CLUSTER = "SwitchName=s Nodes=n[0-1]\nNodeName=n[0-1] Rate=1Gbit\n"

# Like ssh, and unlike the lab's own agent, it passes on no variables but those that the lab needs.
AGENT = """#!/bin/sh
exec env -i PATH="$PATH" HOME="$HOME" UCX_TLS="$UCX_TLS" UCX_NET_DEVICES=eth0 FI_PROVIDER=tcp /run/lab/agent "$@"
"""

# Each rank prints the cluster file that it was given, and whether tutti has started in it.
PROGRAM = r"""
#include <dlfcn.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
int main(void)
{
    MPI_Init(0, 0);
    void *library = dlopen("libtutti.so.0", RTLD_LAZY | RTLD_NOLOAD);
    void *(*get_context)(void) = library ? (void *(*)(void))dlsym(library, "tutti_context_get") : 0;
    const char *cluster = getenv("TUTTI_CLUSTER");
    printf("%s %s\n", get_context && get_context() ? "tutti" : "native", cluster ? cluster : "-");
    MPI_Barrier(MPI_COMM_WORLD);
    return MPI_Finalize();
}
"""


@unittest.skipUnless(LMOD.exists(), "needs Lmod")
class Modules(Case):
    def setUp(self):
        super().setUp()
        self.run_command(CMAKE_CACHE["CMAKE_COMMAND"], "--install", BUILD, "--prefix", self.directory / "first")
        self.prefix = (self.directory / "first").rename(self.directory / "moved")
        self.cluster_file = self.prefix / "etc/tutti/cluster.conf"
        self.cluster_file.parent.mkdir(parents=True)

        self.write_file("app.c", PROGRAM)
        self.run_command(CMAKE_CACHE["MPI_C_COMPILER"], "app.c", "-o", "app")

    def run_script(self, script, *lab, **options):
        prologue = f"source {LMOD}; module use {self.prefix}/share/modulefiles; set -e\n"
        return self.run_command(*lab, "bash", self.write_file("script", prologue + script), **options)

    def test_loading_and_unloading(self):
        result = self.run_script("""
            module load tutti; command -v tutti; pkg-config --modversion tutti; timeout 60 ./app
            module load tutti-preload; timeout 60 ./app
            module unload tutti-preload; timeout 60 ./app""")
        self.assertEqual(result.stdout.splitlines(), [f"{self.prefix}/bin/tutti", CMAKE_CACHE["CMAKE_PROJECT_VERSION"],
                                                      "native -", "tutti -", "native -"])

    def test_processes_without_mpi_are_unharmed(self):
        self.write_file("plain.c", "int main(void) { return 0; }")
        result = self.run_script(f"""
            module load tutti-preload
            cc -fsanitize=address plain.c -o plain; ./plain
            {CMAKE_CACHE["MPI_C_COMPILER"]} app.c -o again
            /usr/bin/python3 -c 'print(1)' | sort
            grep -o 'lib[a-z_]*\\(tutti\\|mpi\\)[a-z_]*' /proc/self/maps | sort -u""")
        self.assertEqual((result.stdout, result.stderr), ("1\nlibtutti_preload\n", ""))

    def test_a_host_that_the_shared_measurement_lacks(self):
        self.cluster_file.write_text(CLUSTER.replace("n[", "elsewhere["))
        result = self.run_script("module load tutti-preload; timeout 60 ./app")
        self.assertEqual(result.stdout, f"native {self.cluster_file}\n")
        self.assertRegex(result.stderr, r"\Atutti: the job runs without tutti: .*not in the cluster.*\n\Z")

    def test_the_options_of_bench_apply(self):
        self.assertIn("chain", self.run_script(f"""
            module load tutti-preload
            export OMPI_MCA_rmaps_base_oversubscribe=1 TUTTI_HOSTS=a,b TUTTI_DEVICE_MEMORY=no
            timeout 60 {MPIEXEC} -n 2 tutti bench bcast --sizes 8B --algorithm bcast=chain""").stdout)

    @unittest.skipUnless(NAMESPACES, "needs network namespaces")
    def test_unchanged_lines_on_two_hosts_share_one_measurement(self):
        self.write_file("agent", AGENT).chmod(0o755)
        placement = "--map-by node --hostfile" if OPEN_MPI else "-machinefile"
        lab = LAB / "lab", self.write_file("lab.conf", CLUSTER), "--mpiexec", MPIEXEC, "--timeout=100", "--once", "--"
        result = self.run_script(f"""
            export OMPI_MCA_plm_rsh_agent=$PWD/agent PRTE_MCA_plm_ssh_agent=$PWD/agent
            unset OMPI_MCA_btl
            launch="${{LAB_LAUNCHER/\\/run\\/lab\\/agent/$PWD/agent}} {placement} $LAB_HOSTFILE -n 2"
            module load tutti
            $launch {self.prefix}/bin/tutti probe --cluster= --probe-seconds 0.5 -o {self.cluster_file} >&2
            rm -rf "$XDG_CACHE_HOME"
            module purge; module load tutti-preload
            $launch {"-x HOME" if OPEN_MPI else ""} ./app""", *lab)
        self.assertEqual(result.stdout.splitlines(), [f"tutti {self.cluster_file}"] * 2)
        self.assertRegex(self.cluster_file.read_text(), r"Nodes=n\[0-1\]")

    @unittest.skipUnless(CMAKE_CACHE["MPI_C_COMPILER"].endswith(".openmpi") and os.geteuid() == 0 and NAMESPACES,
                         "once is enough, and Slurm needs root")
    def test_an_unchanged_srun_line(self):
        self.cluster_file.write_text(CLUSTER.replace("0-1", "0-3"))
        result = self.run_script("module load tutti-preload; srun --mpi=pmix ./app; srun echo plain",
                                 LAB / "slurm", "salloc", "-Q", "-N2", "-n2", env={"OMPI_MCA_btl": "self,tcp"})
        self.assertEqual(result.stdout.splitlines(), [f"tutti {self.cluster_file}"] * 2 + ["plain"] * 2)


if __name__ == "__main__":
    unittest.main()
