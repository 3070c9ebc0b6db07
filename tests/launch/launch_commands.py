"""What `tutti --dry-run` would start: host files, launcher lines, orders, quoting and bad input. srun is a mock."""

import os
import random
import shlex
import shutil
import unittest
from collections import Counter

from harness import MPIEXEC, OPEN_MPI, TUTTI, Case

RACKS = "SwitchName=a Nodes=n[0,2,4] Rate=1Gbit\nSwitchName=b Nodes=n[1,3,5] Rate=1Gbit\nNodeName=n[0-5] Rate=1Gbit\n"
MOCK_SRUN = "#!/bin/sh\nprintf 'MPI plugin types are...\\n\\tnone\\n\\tpmi2\\n\\t%s\\n' \"${PLUGIN-pmix}\"\n"
PLUGIN = "--mpi=pmix" if OPEN_MPI else "--mpi=pmi2"


class DryRun(Case):
    """srun gets a host for each rank, so most tests ask for its command. No test contacts the hosts."""

    def setUp(self):
        super().setUp()
        (self.directory / "bin").mkdir()
        self.write_file("bin/srun", MOCK_SRUN).chmod(0o755)
        self.write_file("racks.conf", RACKS)

    def run_launch(self, *arguments, env=None, **options):
        environment = {"PATH": f"{self.directory}/bin:{os.environ['PATH']}", **(env or {})}
        return self.run_tutti("launch", *arguments, env=environment, **options)

    def run_dry(self, *arguments, **options):
        """Returns the host file's lines and the command's arguments."""
        lines = self.run_launch("--dry-run", *arguments, **options).stdout.splitlines()
        return lines[2:-2], shlex.split(lines[-1])

    def get_rank_hosts(self, text, *arguments):
        self.write_file("hosts", text)
        return self.run_dry("--launcher=srun", "--hostfile=hosts", *arguments, "true")[0]


class HostFiles(DryRun):
    def test_every_syntax_and_line_ending(self):
        for text in ("a slots=2\nb slots=1\n", "a:2\nb", "a\na\nb\n", "a max_slots=2\nb:1 ifhn=eth0\n",
                     "\ufeff# ours\r\n\r\n  a\tSLOTS = 2 max-slots=4 # big\r\nb \r", "a\nA\nb\n"):
            self.assertEqual(self.get_rank_hosts(text, "--keep-order"), ["a", "a", "b"], text)
        self.assertEqual(self.get_rank_hosts("a\nb\na\nfe80::1\n", "--keep-order", "-n", 4), ["a", "b", "a", "fe80::1"])

    def test_slurms_counts_and_open_mpis_comments_and_empty_hosts(self):
        text = "a*2 // first\n/* c\nd */ e slots=0\nb cores=4 max-cpu=1\n"
        self.assertEqual(self.get_rank_hosts(text, "--keep-order"), ["a", "a", "b"])

    def test_the_launcher_counts_bare_names_unless_they_list_the_ranks(self):
        self.write_file("hosts", "a\nb\nc slots=0\n")
        expected = ["a", "b", "c slots=0"] if OPEN_MPI else ["a", "b"]
        self.assertEqual(self.run_dry("--keep-order", "--hostfile=hosts", "true")[0], expected)
        self.write_file("hosts", "a\nb\n")
        self.assertEqual(self.run_dry("--keep-order", "--hostfile=hosts", "-n", 2, "true")[0], ["a", "b"])
        self.assertEqual(self.run_dry("--keep-order", "--hostfile=hosts", "true")[0],
                         ["a slots=1", "b slots=1"] if OPEN_MPI else ["a:1", "b:1"])

    def test_only_open_mpi_is_given_the_batch_systems_file(self):
        self.write_file("nodes", "a\na\nb\n")
        hosts, command = self.run_dry("--keep-order", "true", env={"PBS_NODEFILE": "nodes"})
        self.assertEqual(hosts, ["a slots=2", "b slots=1"] if OPEN_MPI else [])
        self.assertNotIn("-n", command)

    def test_errors_give_the_line_number(self):
        for text, message in [
            ("a\nb slots=x\n", "hosts:2: 'x' is not a number of slots"), ("a:-1", "hosts:1: '-1' is not a number"),
            ("a slot=2", "unknown key 'slot'"), ("a b", "'b' is not KEY=VALUE"), ("a,b", "is not a host's name"),
            ("-oProxyCommand", "is not a host's name"), ("a:2 slots=2", "stands twice"), ("# none\n", "names no hosts"),
            ("a slots=3 max_slots=2", "more than max_slots"), ("a:9999999\nb:9999999", "hosts:2: more than the limit"),
            ("a\0", "not plain text"), ("a" * 300, "longer than 255"),
        ]:
            self.write_file("hosts", text)
            errors = self.run_launch("--hostfile=hosts", "true", fails=True).stderr
            self.assertIn(message, errors)
            self.assertEqual(errors.count("\n"), 1)

    def test_other_bad_input(self):
        self.write_file("hosts", "a:2\nb:2\n")
        self.write_file("t.mtx", "%%MatrixMarket matrix coordinate integer general\n3 3 0\n")
        for arguments, message in [
            (["-n", 0, "true"], "-n must be"), (["-n", 2, MPIEXEC, "-n", 2, "true"], "both -n and options"),
            (["absent"], "cannot run 'absent'"), (["./bin"], "Is a directory"), ([], "which program"),
            (["--launcher=absent -x", "true"], "cannot find the launcher 'absent'"),
            (["--launcher=srun $(touch x)", "true"], "not a simple command"),
            (["--launcher=srun -w a", "true"], "both --hostfile and options of the launcher"),
            (["--probe-seconds=x", "true"], "TUTTI_PROBE_SECONDS"),
            (["--cluster=absent", "true"], "cannot read the cluster file absent"),
            (["--traffic=t.mtx", "--dry-run", "true"], "traffic of 3 ranks, but the job has 4"),
            (["--survive", "--launcher=srun", "true"], "--survive needs the mpiexec of Open MPI"),
        ]:
            self.assertIn(message, self.run_launch("--hostfile=hosts", *arguments, fails=True).stderr)


class Lines(DryRun):
    def wrap_line(self, line, **options):
        """Returns the command that tutti builds from `line`, with RUN for `tutti run` and its default option."""
        command = self.run_dry("--keep-order", "--no-learning", *shlex.split(line), **options)[1]
        return shlex.join(command).replace(f"{shlex.quote(os.path.realpath(TUTTI))} run --hang-seconds=300", "RUN")

    def assert_wrapped(self, *lines):
        for line in lines:
            self.assertEqual(self.wrap_line(line.replace("RUN ", "")), line)

    def test_the_program_follows_sruns_options(self):
        self.assert_wrapped("srun -c2 --cpu-bind=cores RUN true -n 2", "srun -J true -p test --exclusive RUN true",
                            "srun --job true --ntasks-per-no 2 -K RUN true", "srun -n1 RUN true : -n 2 RUN echo a",
                            "srun --plugin-flag RUN true", "srun --plugin-option value RUN true true")
        self.assertEqual(self.wrap_line("srun -lN4 -vJ true -- true"), "srun -l -N4 -v -J true RUN true")

    def test_the_program_follows_mpiexecs_options(self):
        options = "--mca a true -x true" if OPEN_MPI else "-genv A true -genv B=1 -launcher ssh"
        self.assert_wrapped(f"{MPIEXEC} {options} -np 2 RUN true -n 1 : -n 1 RUN echo 'a b' ''")

    def test_each_program_of_a_file_is_wrapped(self):
        self.write_file("programs", "# ranks\n0 echo 'a  b' \\\n %t\n\n  1-3\ttrue\n")
        lines, command = self.run_dry("--keep-order", "--no-learning", "srun", "--multi-prog", "-n4", "programs", "x")
        run = f"{os.path.realpath(TUTTI)} run --hang-seconds=300"
        self.assertEqual(lines, [f"0 {run} echo 'a  b'  %t", f"1-3 {run} true"])
        self.assertEqual(command, ["srun", "-n4", "--multi-prog", "./tutti.programs", "x"])

    def test_a_line_that_cannot_be_wrapped_stays(self):
        self.assert_wrapped("srun --help", "srun --multi-prog absent", "srun --bcast true")
        self.assertIn("without tutti, because", self.run_launch("--dry-run", "srun", "--bcast", "true").stderr)

    def test_only_tutti_launch_selects_a_plugin(self):
        job = {"SLURM_JOB_ID": "7"}
        guess = f"--environment=TUTTI_GUESSED_FAMILY={'openmpi' if OPEN_MPI else 'mpich'}"  # true has no MPI
        self.assertEqual(self.wrap_line("true", env=job), f"srun {PLUGIN} RUN {guess} true")
        self.assertEqual(self.wrap_line("srun true", env=job), "srun RUN true")
        self.assertEqual(self.wrap_line("-n 3 true", env={**job, "SLURM_MPI_TYPE": "none"}), "srun -n 3 RUN true")
        self.assertEqual(self.wrap_line("'--launcher=env srun --mpi=none' true", env=job),
                         "env srun --mpi=none RUN true")
        if OPEN_MPI:  # every Slurm has pmi2
            name = os.path.basename(MPIEXEC)
            expected = name if shutil.which(name) and os.path.samefile(shutil.which(name), MPIEXEC) else MPIEXEC
            self.assertEqual(self.wrap_line("true", env={**job, "PLUGIN": ""}), f"{expected} RUN {guess} true")

    def test_a_failed_query_leaves_the_line_and_a_notice(self):
        command = self.run_dry("srun", "true", env={"SLURM_JOB_ID": "7"})[1]
        self.assertEqual(command[:3], ["srun", os.path.realpath(TUTTI), "run"])
        self.assertIn("not+every+rank+replied", command[4])

    def test_options_need_a_launcher_after_them(self):
        self.assertIn("'true' is not srun, mpiexec or mpirun", self.run_tutti("--report", "true", fails=True).stderr)


class Orders(DryRun):
    def test_rack_order_keeps_an_order_that_is_good(self):
        self.assertEqual(self.get_rank_hosts("n3\nn0\nn1\nn4\n", "--cluster=racks.conf"), "n3 n1 n0 n4".split())
        self.assertEqual(self.get_rank_hosts("n5\nn1\nn4\nn0\n", "--cluster=racks.conf"), "n5 n1 n4 n0".split())

    def test_only_whole_hosts_move_and_rank_0_stays(self):
        rng = random.Random(1)
        for _ in range(40):
            given = [f"n{host}" for host in rng.sample(range(6), rng.randint(2, 6)) for _ in range(rng.randint(1, 2))]
            if rng.random() < 0.5:
                rng.shuffle(given)
            placed = self.get_rank_hosts("\n".join(given), "--cluster=racks.conf")
            self.assertEqual((placed[0], Counter(placed)), (given[0], Counter(given)))
            self.assertEqual(len(set(zip(given, placed))), len(set(given)))

    def test_a_recording_moves_single_ranks(self):
        self.write_file("t.mtx", "%%MatrixMarket matrix coordinate integer general\n4 4 2\n1 3 999\n2 4 999\n")
        placed = self.get_rank_hosts("n0:2\nn1:2\n", "--cluster=racks.conf", "--traffic=t.mtx")
        self.assertIn(placed, (["n0", "n1", "n0", "n1"], ["n1", "n0", "n1", "n0"]))

    def test_hosts_that_the_launcher_fills_keep_their_lines(self):
        self.write_file("hosts", "n0\nn1\nn2\n")
        launcher = f"{MPIEXEC} {'--map-by ppr:8:node' if OPEN_MPI else '-ppn 8'}"
        hosts, command = self.run_dry("--launcher", launcher, "--hostfile=hosts", "--cluster=racks.conf", "-n", 24,
                                      "true")
        self.assertEqual(hosts, ["n0", "n2", "n1"])
        self.assertEqual(command[3:7], ["-n", "24", "--hostfile" if OPEN_MPI else "-machinefile", "./tutti.hosts"])

    def test_unequal_hosts_keep_their_order_with_one_notice(self):
        self.write_file("hosts", "n0:2\nn1:1\nn2:2\n")
        result = self.run_launch("--dry-run", "--cluster=racks.conf", "--hostfile=hosts", "true")
        self.assertRegex(result.stderr,
                         "^tutti: placing the ranks in the given order, because the hosts .* differ.*\n$")

    def test_a_topology_yaml_orders_the_hosts(self):
        self.write_file("t.yaml", "- topology: t\n  block:\n    blocks:\n    - {block: a, nodes: 'n[0,2]'}\n"
                        "    - {block: b, nodes: [n1, n3]}\n")
        self.assertEqual(self.get_rank_hosts("n0\nn1\nn2\nn3\n", "--cluster=t.yaml"), "n0 n2 n1 n3".split())


class Text(DryRun):
    def test_the_printed_script_passes_every_word_on_unchanged(self):
        self.write_file("bin/my launcher", '#!/bin/sh\nprintf "<%s>" "$@"; cat tutti.hosts\n').chmod(0o755)
        self.write_file("hosts", "localhost\n$(touch${IFS}x)\n`y`'z\n")
        arguments = ["", "a b", "it's", "$HOME", "*", "\n", "--report"]
        script = self.run_launch("--dry-run", "--launcher", "'bin/my launcher' 'x y'", "--hostfile=hosts",
                                 "--keep-order",
                                 "--algorithm=bcast=chain", "echo", *arguments, env={"TUTTI_REDUCTIONS": "host"}).stdout
        printed = self.run_command("sh", "-c", script).stdout
        self.assertRegex(printed, r"^<x y>.*<run><--algorithm=bcast=chain><--reductions=host>")
        self.assertIn("<echo>" + "".join(f"<{word}>" for word in arguments) + "localhost", printed)
        self.assertIn("\n$(touch${IFS}x)", printed)
        self.assertIn("\n`y`'z", printed)
        self.assertFalse((self.directory / "x").exists())


if __name__ == "__main__":
    unittest.main()
