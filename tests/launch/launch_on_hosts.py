"""Real jobs on several hosts: in the lab, through each installed mpiexec, and in a real Slurm.

Racks a and b hold n0, n2 and n1, n3. A job's line has each rank's host, and the lowest rank that shares its memory.
"""

import json
import os
import re
import shutil
import subprocess
import unittest
from pathlib import Path

from differential import ALLOCATIONS, NO_MPI_NOTICE, run_differential
from harness import BUILD, MPIEXEC, OPEN_MPI, PROGRAMS, SANITIZE, SOURCE, TUTTI, Case, mpi_independent

LAB = SOURCE / "bench/lab"
NEWER = Path(os.environ.get("LAB_CACHE", Path.home() / ".cache/mpi-lab")) / ("ompi5" if OPEN_MPI else "mpich5")
HAS_NEWER = (NEWER / "bin/mpiexec").exists()
IS_OLD_HYDRA = not OPEN_MPI and b" 4.0" in subprocess.check_output([MPIEXEC, "--version"]).splitlines()[1]
in_one_build = unittest.skipUnless(OPEN_MPI and not SANITIZE and NEWER not in Path(MPIEXEC).parents,
                                   "it does not depend on the MPI, so the system's Open MPI is enough")
RACKS = """SwitchName=top Switches=a,b
SwitchName=a Nodes=n[0,2] Rate=50Mbit
SwitchName=b Nodes=n[1,3] Rate=50Mbit
NodeName=n[0-3] Rate=100Mbit
"""
VARIABLES = {"T": TUTTI, "WHERE": str(PROGRAMS / "launch_print_placement"), "TUTTI_DEVICE_MEMORY": "no",
             "TUTTI_PROBE_SECONDS": "60"}  # a budget: the probe ends as soon as it has the whole tree
TIMEOUT_SECONDS = 300  # only detects hangs; a script takes a few seconds on an idle machine
BANNER = "%%MatrixMarket matrix coordinate integer general\n"
PAIRS = BANNER + "4 4 2\n1 4 999\n2 3 999\n"


def can_run(*arguments):
    return subprocess.run(arguments, capture_output=True, timeout=60).returncode == 0


def fills_own_host_first(mpiexec):
    return b"OpenRTE" in subprocess.check_output([mpiexec, "--version"])


def get_newer_library_options():
    return f"-x LD_LIBRARY_PATH={NEWER}/lib" if OPEN_MPI else f"-genv LD_LIBRARY_PATH .:{NEWER}/lib"


class Jobs(Case):
    def setUp(self):
        super().setUp()
        self.write_file("racks.conf", RACKS)
        self.write_file("pairs.mtx", PAIRS)
        (self.directory / "libmpich.so.12").symlink_to(NEWER / "lib/libmpi.so.12")  # Debian's name for it

    def get_placements(self, result):
        return [line[len("where: "):] for line in result.stdout.splitlines() if line.startswith("where: ")]


@unittest.skipUnless(can_run("unshare", "--map-root-user", "--net", "true"), "needs network namespaces")
class InTheLab(Jobs):
    mpiexec, launcher_options = MPIEXEC, ""

    def run_in_lab(self, script):
        """In the script, `launch` has the lab's launcher."""
        prelude = f'set -e; launch() {{ "$T" launch --launcher "$LAB_LAUNCHER {self.launcher_options}" "$@"; }}\n'
        options = ["--mpiexec", self.mpiexec, "--once", f"--timeout={TIMEOUT_SECONDS}"]
        if not OPEN_MPI:
            options.append("--yields")
        return self.run_command(LAB / "lab", "racks.conf", *options, "--", "bash", "-c", prelude + script,
                                env=VARIABLES, timeout=TIMEOUT_SECONDS + 30)

    def test_it_measures_sorts_by_rack_and_then_follows_the_traffic(self):
        result = self.run_in_lab("""
            launch --hostfile $LAB_HOSTFILE --report=first.json $WHERE 2
            launch --hostfile $LAB_HOSTFILE --report=second.json $WHERE 2
            launch --hostfile $LAB_HOSTFILE --dry-run $WHERE 2 unseen >sweep
            launch --hostfile $LAB_HOSTFILE --keep-order --record=t.mtx $WHERE 1
            "$T" place t.mtx -o placed""")
        first, second, kept = ([rank.split("/")[0] for rank in line.split()] for line in self.get_placements(result))
        self.assertEqual((first, kept), ("n0 n2 n1 n3".split(), "n0 n1 n2 n3".split()))
        self.assertEqual((second[0], second[2]), ("n0", "n2"))
        self.assertNotIn("tutti:", result.stderr)
        self.assertIn("by learned traffic", (self.directory / "sweep").read_text())
        self.assertIn(sorted((self.directory / "placed").read_text().split()[:2]), (["n0", "n2"], ["n1", "n3"]))
        before, after = (json.loads((self.directory / f"{name}.json").read_text()) for name in ("first", "second"))
        self.assertEqual((before["busiest_link"]["bytes"], after["busiest_link"]["bytes"]), (2 << 20, 1 << 20))
        self.assertGreater(before["placement_saves_seconds"]["by_hosts"], 0)

    @mpi_independent
    def test_the_predicted_saving_is_the_difference_of_the_busiest_links(self):
        """The rates come from the cluster file, because on a busy machine two launches may measure different ones."""
        self.run_in_lab("""
            launch --cluster racks.conf --hostfile $LAB_HOSTFILE --report=first.json $WHERE 2
            launch --cluster racks.conf --hostfile $LAB_HOSTFILE --report=second.json $WHERE 2""")
        before, after = (json.loads((self.directory / f"{name}.json").read_text()) for name in ("first", "second"))
        saved_seconds = before["busiest_link"]["seconds"] - after["busiest_link"]["seconds"]
        self.assertAlmostEqual(saved_seconds, 8 * (2 << 20) / 50e6 - 8 * (1 << 20) / 100e6, 3)
        self.assertAlmostEqual(before["placement_saves_seconds"]["by_hosts"],
                               min(saved_seconds, before["communication_seconds"]), 3)

    @mpi_independent
    def test_many_messages_outweigh_bytes_if_the_uplinks_are_long(self):
        self.write_file("sites.conf", re.sub(r"(?m)^(SwitchName=.* Nodes=.*)$", r"\1 Latency=10ms", RACKS))
        result = self.run_in_lab("""
            for cluster in racks racks sites sites; do
                launch --cluster $cluster.conf --hostfile $LAB_HOSTFILE $WHERE 1 2
            done""")
        hosts = [[entry.split("/")[0] for entry in line.split()] for line in self.get_placements(result)]
        self.assertEqual([placement.index("n2") for placement in hosts], [1, 1, 1, 2])

    def test_ranks_that_share_a_host_share_memory(self):
        self.write_file("blocks", "n1 slots=2\nn0:2\nn3 slots=2\n")
        self.write_file("cyclic", "n0\nn1\nn0\nn1\n")
        self.write_file("two", "n0:3\nn1:3\n")
        self.write_file("triples.mtx", BANNER + "6 6 4\n1 3 999\n3 4 999\n2 5 999\n5 6 999\n")
        result = self.run_in_lab("""
            launch --cluster racks.conf --hostfile blocks $WHERE
            launch --cluster racks.conf --hostfile cyclic $WHERE
            launch --cluster racks.conf --hostfile two --traffic triples.mtx $WHERE""")
        blocks, cyclic, mapped = self.get_placements(result)
        expected = "n0/0 n0/0 n1/2 n1/2 n3/4 n3/4" if fills_own_host_first(self.mpiexec) else (
            "n1/0 n1/0 n3/2 n3/2 n0/4 n0/4")
        self.assertEqual((blocks, cyclic), (expected, "n0/0 n1/1 n0/0 n1/1"))
        if IS_OLD_HYDRA and self.mpiexec == MPIEXEC:
            self.assertEqual(mapped, "n0/0 n0/0 n0/0 n1/3 n1/3 n1/3")
            self.assertIn("needs the mpiexec of MPICH 4.1", result.stderr)
        else:
            self.assertIn(mapped, ("n0/0 n1/1 n0/0 n0/0 n1/1 n1/1", "n1/0 n0/1 n1/0 n1/0 n0/1 n0/1"))


@unittest.skipIf(SANITIZE, "runs no other code of tutti")
@unittest.skipUnless(HAS_NEWER and NEWER not in Path(MPIEXEC).parents, "needs the MPI of conda-forge; see ./dev test")
class ThroughTheNewerMpi(InTheLab):
    """Both families keep their ABI, so the programs run on the newer library as they are."""
    mpiexec, launcher_options = NEWER / "bin/mpiexec", get_newer_library_options()


class WithFaults(InTheLab):
    test_ranks_that_share_a_host_share_memory = test_it_measures_sorts_by_rack_and_then_follows_the_traffic = None
    test_the_predicted_saving_is_the_difference_of_the_busiest_links = None

    def test_other_names_a_damaged_cache_and_two_launches_at_once(self):
        self.write_file("hosts", "".join(f"n{i}-fast\n" for i in range(4)))
        result = self.run_in_lab("""
            sed -i 's/^host=$1;/host=${1%-fast};/' /run/lab/agent
            sed 's/ \\(n.\\)$/ \\1 \\1-fast/' /etc/hosts >names && cat names >/etc/hosts
            launch --hostfile hosts $WHERE 1
            launch --hostfile hosts --dry-run $WHERE 1 >kept
            tac hosts >reversed && launch --hostfile reversed $WHERE 1
            truncate -s -9 cache/tutti/*
            launch --hostfile hosts $WHERE 1 >one & launch --hostfile hosts $WHERE 1; wait $!; cat one""")
        first, reversed_, *others = self.get_placements(result)
        self.assertEqual(first, "n0/0 n2/1 n1/2 n3/3")
        self.assertEqual(reversed_, "n3/0 n1/1 n2/2 n0/3")
        self.assertRegex((self.directory / "kept").read_text(), "by rack.*\n.*\nn0-fast.*\nn2-fast")
        self.assertEqual([sorted(rank[:2] for rank in line.split()) for line in others], [["n0", "n1", "n2", "n3"]] * 2)

    @in_one_build
    def test_a_wrong_cache_is_checked_by_a_job_with_few_ranks(self):
        self.write_file("logger", '#!/bin/sh\necho "$*" >>log\nexec $LAB_LAUNCHER "$@"\n').chmod(0o755)
        self.write_file("hosts", "".join(f"n{i}:2\n" for i in range(4)))
        result = self.run_in_lab("""
            start() { "$T" launch --launcher ./logger --hostfile hosts --no-learning hostname >/dev/null; }
            start
            ip() { nsenter --net=/proc/1/ns/net ip "$@"; }
            ip link set to-n1 master sw-a && ip link set to-n2 master sw-b
            start
            "$T" launch --launcher ./logger --hostfile hosts --dry-run true >after""")
        self.assertEqual([NO_MPI_NOTICE in line for line in result.stderr.splitlines() if "tutti:" in line], [True] * 2)
        probes = [line for line in (self.directory / "log").read_text().splitlines() if " probe " in line]
        self.assertEqual(["-n 4 " in line for line in probes], [True, True])
        self.assertRegex((self.directory / "after").read_text(), "by rack.*\n.*\nn0.*\nn1")

    @mpi_independent
    def test_a_failed_measurement_leaves_the_given_order(self):
        script = '#!/bin/sh\ncase "$*" in *" probe "*) exit 1;; esac\nexec $LAB_LAUNCHER "$@"\n'
        self.write_file("failing_probe", script).chmod(0o755)
        result = self.run_in_lab('"$T" launch --launcher ./failing_probe --hostfile $LAB_HOSTFILE $WHERE')
        self.assertEqual(self.get_placements(result), ["n0/0 n1/1 n2/2 n3/3"])
        self.assertIn("in the given order, because measuring the network did not work", result.stderr)


HAS_SLURM = os.geteuid() == 0 and shutil.which("slurmd", path="/usr/sbin") and can_run("unshare", "--net", "true")


@unittest.skipUnless(can_run("unshare", "--map-root-user", "--net", "true"), "needs network namespaces")
class Differential(Case):
    def test_a_sample_differs_from_the_launcher_only_in_its_hosts(self):
        """The seed varies with the MPI's prefix. Slurm takes seconds to start, so there is only one allocation."""
        seed = Path(MPIEXEC).parts[-3] + SANITIZE
        results = run_differential(TUTTI, [MPIEXEC], 6, seed, ALLOCATIONS[:1] if HAS_SLURM else [])
        self.assertEqual([case for case in results if case["outcome"] == "wrong"], [])
        self.assertIn("reordered", [case["outcome"] for case in results])


@unittest.skipUnless(HAS_SLURM, "needs root, namespaces and Slurm's daemons")
class InSlurm(Jobs):
    def run_in_slurm(self, allocation, script):
        env = {**VARIABLES, **({} if OPEN_MPI else {"YIELD": str(BUILD / "yield.so")})}
        return self.run_command(LAB / "slurm", "salloc", "-Q", *allocation.split(), "bash", "-ec",
                                "export LD_PRELOAD=$YIELD\n" + script, env=env, timeout=TIMEOUT_SECONDS)

    def test_a_batch_script_needs_no_options(self):
        mpiexec = f"{NEWER}/bin/mpiexec {get_newer_library_options()}" if IS_OLD_HYDRA and HAS_NEWER else MPIEXEC
        result = self.run_in_slurm("-N4 -n8", f"""
            "$T" launch $WHERE
            export TUTTI_PROBE_SECONDS=0 TUTTI_CLUSTER=/run/topology.conf
            "$T" launch -n 4 $WHERE
            "$T" launch --launcher '{mpiexec}' $WHERE
            srun --mpi=none -n2 "$T" run {'true' if OPEN_MPI else '$WHERE'}""")
        by_rack, given = "n0/0 n0/0 n2/2 n2/2 n1/4 n1/4 n3/6 n3/6", "n0/0 n0/0 n1/2 n1/2 n2/4 n2/4 n3/6 n3/6"
        default, one_each, by_mpiexec, *alone = self.get_placements(result)
        keeps_order = "PMI-2 of Slurm before 24.05" in result.stderr
        self.assertEqual((default, one_each), (given if keeps_order else by_rack, "n0/0 n2/1 n1/2 n3/3"))
        self.assertEqual(by_mpiexec, given if IS_OLD_HYDRA and not HAS_NEWER else by_rack)
        self.assertFalse(keeps_order and OPEN_MPI)
        self.assertEqual(result.stderr.count("each is alone"), len(alone) // 2)

    @in_one_build
    def test_steps_run_side_by_side_and_helper_jobs_leave_no_trace(self):
        self.write_file("meet", 'touch $1; until [ -e $2 ]; do sleep 0.05; done; echo $SLURM_PROCID $(hostname)\n')
        self.write_file("prolog", "#!/bin/sh\necho ran >>prolog.log\n").chmod(0o755)
        result = self.run_in_slurm("-N4 -n8", """
            export TUTTI_CLUSTER=/run/topology.conf
            "$T" srun -N2 -n4 sh meet a b >part & "$T" srun -N2 -n4 sh meet b a >>part; wait $!
            "$T" srun --exact -n4 sh meet c d >whole & "$T" srun --exact -n4 sh meet d c >other; wait $!
            "$T" srun -n4 --prolog=./prolog -o out.%s sh meet a a""")
        self.assertEqual(result.stderr.count("Slurm picks the nodes of a step"), 2)
        self.assertEqual([len((self.directory / name).read_text().splitlines()) for name in ("whole", "other")], [4, 4])
        self.assertEqual((self.directory / "prolog.log").read_text(), "ran\n")
        (output,) = self.directory.glob("out.*")
        self.assertEqual(sorted(line for line in output.read_text().splitlines() if NO_MPI_NOTICE not in line),
                         ["0 n0", "1 n2", "2 n1", "3 n3"])

    def test_the_line_that_place_prints(self):
        result = self.run_in_slurm("-N2 -n4", """
            "$T" place pairs.mtx --cluster racks.conf --hosts $SLURM_JOB_NODELIST --slots 2 -o hosts >printed
            export TUTTI_PROBE_SECONDS=0
            eval "$(sed -n "s|^  Slurm *||; s|tutti run PROGRAM|$T run $WHERE|; /^srun/p" printed)" """)
        hosts = (self.directory / "hosts").read_text().split()
        self.assertEqual([rank.split("/")[0] for rank in self.get_placements(result)[0].split()], hosts)
        self.assertEqual(hosts, [hosts[0], hosts[1], hosts[1], hosts[0]])


if __name__ == "__main__":
    unittest.main()
