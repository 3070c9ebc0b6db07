"""Compares `tutti LINE` with LINE alone, for seeded combinations of scheduler, launcher, hosts, layout and binding.

Each rank's local rank, CPUs, memory nodes, GPUs, arguments, layout variables and host-mates must be equal, so that only
a permutation of the hosts remains. The racks must come together, or tutti must say why not in one line.
Slurm is real, with mock GPUs. PBS, LSF and Grid Engine are only their variables, on the lab's emulated hosts.

    python3 tests/launch/differential.py BUILD/bin/tutti [--count 240] [--seed 1] [--mpiexec PATH...]
"""

import argparse
import json
import os
import random
import shlex
import subprocess
import sys
import tempfile
from collections import Counter
from itertools import groupby
from pathlib import Path

HERE = Path(__file__).resolve().parent
LAB = HERE.parent.parent / "bench/lab"
NO_MPI_NOTICE = "started no MPI"  # the programs of the launch tests print their placement without MPI
CONDA = Path(os.environ.get("LAB_CACHE", Path.home() / ".cache/mpi-lab"))
MPIEXECS = ["mpiexec.openmpi", "mpiexec.mpich", f"{CONDA}/ompi5/bin/mpiexec", f"{CONDA}/mpich5/bin/mpiexec"]
PROGRAM = str(HERE / "print_rank.sh")
CLUSTER = """SwitchName=top Switches=a,b
SwitchName=a Nodes=n[0,2,4] Rate=1Gbit
SwitchName=b Nodes=n[1,3,5] Rate=1Gbit
NodeName=n[0-5] Rate=1Gbit
"""
ALLOCATIONS = ["-N4 --ntasks-per-node=2 --gpus-per-task=1", "-N4 --exclusive", "-N4 -n4 -c2", "-N4 -n7"]

# The first entries are the usual lines, which must be reordered.
LAYOUTS = {
    "srun": ["", "-n4", "-n8", "-n6", "-n5", "--ntasks-per-node=1", "-N4 -n4 -c2", "-m cyclic -n8", "-m plane=1 -n8",
             "-m block:block", "-m plane=2 -n8", "-N2 -n4", "-w n[0-2] -N3 -n6", "-r1 -N3 -n3", "-O -n12",
             "--mpi=pmix", "--mpi=pmi2", "--mpi=pmi2 -n4", "--exact -n4 -c1", "-lN4"],
    "ompi": ["", "-n 8", "-n 7", "-n 4 --map-by node", "--map-by node", "--map-by ppr:1:node", "-npernode 2",
             "--map-by core --rank-by node", "--map-by ppr:1:node:PE=2", "--map-by socket", "-n 12 --oversubscribe",
             "--use-hwthread-cpus", "-n 6"],
    "hydra": ["", "-n 8", "-n 7", "-ppn 1", "-ppn 1 -n 8", "-n 8 -ppn 2", "-n 12", "-n 6", "-l -n 8"],
}
BINDINGS = {
    "srun": ["", "--cpu-bind=cores", "--cpu-bind=none", "--cpu-bind=map_cpu:1,0", "--cpu-bind=mask_cpu:0x2",
             "--mem-bind=local", "--gpu-bind=map_gpu:1,0", "--hint=nomultithread"],
    "ompi": ["", "--bind-to core", "--bind-to none", "--bind-to socket", "--bind-to hwthread",
             "--bind-to core:overload-allowed", "-x CUDA_VISIBLE_DEVICES=1"],
    "hydra": ["", "-bind-to core", "-bind-to socket", "-bind-to user:1,0", "-genv CUDA_VISIBLE_DEVICES 1",
              "-bind-to core -membind firsttouch"],
}
HOST_FORMS = ["slots", "inline", "bare", "repeated", "uneven", "empty", "shuffled", "variable"]
PROGRAM_FORMS = ["single"] * 8 + ["colon", "file"]


def identify_launcher(mpiexec):
    """Returns the family and a label with the major version."""
    text = subprocess.run([mpiexec, "--version"], capture_output=True, text=True).stdout
    family = "hydra" if "HYDRA" in text else "ompi"
    version = next(word for word in text.split() if word[0].isdigit())
    return {"command": mpiexec, "family": family, "label": f"{family}{version.split('.')[0]}"}


def create_cases(launchers, count, allocations, rng):
    """The usual lines of every launcher, and then random ones up to `count`."""
    usual = []
    for launcher in launchers:
        family = launcher["family"]
        for scheduler in ["slurm"] if family == "srun" else ["none", "slurm", "pbs", "lsf", "sge"]:
            is_supported = scheduler != "slurm" or launcher["label"] != "hydra4"  # 4.0 has no -rankmap
            reads_scheduler = family == "hydra" or scheduler in ("none", "slurm")
            for layout, binding in ("", ""), (LAYOUTS[family][1], BINDINGS[family][1]):
                usual.append({"launcher": launcher, "scheduler": scheduler, "allocation": ALLOCATIONS[0],
                              "hosts": "scheduler" if scheduler != "none" and reads_scheduler else "slots",
                              "layout": layout, "binding": binding, "programs": "single", "is_usual": is_supported})
    cases = usual if count >= 2 * len(usual) else rng.sample(usual, count // 2)

    while len(cases) < count:
        launcher = rng.choice(launchers)
        family = launcher["family"]
        scheduler = "slurm" if family == "srun" else rng.choice(["none", "none", "slurm", "pbs", "lsf", "sge"])
        hosts = rng.choice(HOST_FORMS + ["scheduler"] * (0 if scheduler == "none" else 8))
        allocation = rng.choice(allocations or ALLOCATIONS)
        case = {"launcher": launcher, "scheduler": scheduler, "allocation": allocation, "hosts": hosts,
                "layout": rng.choice(LAYOUTS[family]), "binding": rng.choice(BINDINGS[family]),
                "programs": rng.choice(PROGRAM_FORMS), "is_usual": False}
        if case not in cases:
            cases.append(case)
    return cases


def write_file(name, lines):
    path = Path(name).resolve()
    path.write_text("".join(f"{line}\n" for line in lines))
    return str(path)


def get_scheduler_variables(scheduler):
    hosts = [f"n{i}" for i in range(4)]
    slots = write_file("slots", [host for host in hosts for _ in range(2)])
    return {
        "pbs": {"PBS_JOBID": "1", "PBS_ENVIRONMENT": "PBS_BATCH", "PBS_NODEFILE": slots},
        "lsf": {"LSB_JOBID": "1", "LSF_BINDIR": os.getcwd(), "LSB_DJOB_HOSTFILE": slots,
                "LSB_MCPU_HOSTS": " ".join(f"{h} 2" for h in hosts)},
        "sge": {"SGE_ROOT": os.getcwd(), "ARC": "lx-amd64", "JOB_ID": "1", "OMPI_MCA_plm_rsh_disable_qrsh": "1",
                "PRTE_MCA_plm_ssh_disable_qrsh": "1",
                "PE_HOSTFILE": write_file("pe", [f"{host} 2 all.q@{host} UNDEFINED" for host in hosts])},
    }.get(scheduler, {})


def get_host_options(case):
    """Returns the launcher's options and variables for the hosts."""
    family, form = case["launcher"]["family"], case["hosts"]
    if family == "srun":
        is_used = form == "variable"
        return [], {"SLURM_HOSTFILE": write_file("hosts", [f"n{i}*2" for i in range(4)])} if is_used else {}
    if form == "scheduler":
        return [], {}

    numbers = range(6 if case["scheduler"] == "none" and not case["is_usual"] else 4)
    slots = [(f"n{i}", 2) for i in ([3, 0, 1, 2] if form == "shuffled" else numbers)]
    slots[1] = slots[1][0], {"uneven": 1, "empty": 0}.get(form, 2)
    if form == "inline":
        return ["--host" if family == "ompi" else "-hosts", ",".join(f"{host}:{count}" for host, count in slots)], {}

    lines = [f"{host} slots={count}" if family == "ompi" else f"{host}:{count}" for host, count in slots]
    names = [host for host, _ in slots]
    path = write_file("hosts", {"bare": names, "repeated": sorted(names * 2)}.get(form, lines))
    if form == "variable":
        variables = ["HYDRA_HOST_FILE", "OMPI_MCA_orte_default_hostfile", "PRTE_MCA_prte_default_hostfile"]
        return [], dict.fromkeys(variables, path)
    return ["--hostfile" if family == "ompi" else "-f", path], {}


def create_line(case):
    family = case["launcher"]["family"]
    host_options, variables = get_host_options(case)
    agent = ["-launcher", "ssh", "-launcher-exec", "/run/lab/agent"]
    line = [case["launcher"]["command"], *(agent if family == "hydra" and case["scheduler"] != "slurm" else []),
            *host_options, *case["binding"].split()]

    programs = case["programs"]
    if programs == "single":
        line += [*case["layout"].split(), PROGRAM, "a  b", "$(c)"]
    elif family == "srun" and programs == "file":
        line += ["-n8", "--multi-prog", write_file("programs", [f"0-1 {PROGRAM} 'a b' %t", f"* {PROGRAM} %o"]), "c"]
    elif family == "srun":
        line += ["-N2", "-n2", PROGRAM, "a", ":", "-N2", "-n2", PROGRAM, "b"]
    elif programs == "file":
        option = "--app" if family == "ompi" else "-configfile"
        line += [option, write_file("programs", [f"-n 2 {PROGRAM} a", f"-n 6 {PROGRAM} b"])]
    else:
        line += ["-n", "1", PROGRAM, "a", ":", "-n", "7", PROGRAM, "b"]
    return line, {**get_scheduler_variables(case["scheduler"]), **variables}


def run_line(line, variables):
    """Returns the exit code, each rank's host, each rank's other fields, and tutti's messages."""
    done = subprocess.run(["timeout", "-k", "5", "100", *line], env={**os.environ, **variables}, text=True,
                          errors="replace", stdin=subprocess.DEVNULL, capture_output=True)
    rows = [row[row.index("rank|"):].split("|")[1:] for row in done.stdout.splitlines() if "rank|" in row]
    rows.sort(key=lambda row: int(row[0]))
    messages = [row for row in done.stderr.splitlines() if "tutti:" in row and NO_MPI_NOTICE not in row]
    return done.returncode, [row[1] for row in rows], [[row[0], *row[2:]] for row in rows], messages


def has_racks_together(hosts):
    racks = [rack for rack, _ in groupby(int(host[1:]) % 2 for host in dict.fromkeys(hosts))]
    return len(racks) == len(set(racks))


def compare_case(case, tutti):
    """Returns the outcome, which is "wrong" if tutti breaks the rule, and a detail."""
    line, variables = create_line(case)
    case["line"] = shlex.join(line)
    expected_code, expected_hosts, expected_ranks, _ = run_line(line, variables)
    code, hosts, ranks, messages = run_line([tutti, "--cluster=racks.conf", *line], variables)

    if expected_code:
        return ("refused", "") if code and not messages else ("wrong", f"the launcher fails; tutti: {code} {messages}")
    if code or not ranks or ranks != expected_ranks:
        pairs = zip(str(expected_ranks).split(), str(ranks).split())
        difference = next((pair for pair in pairs if pair[0] != pair[1]), None)
        return "wrong", f"exit code {code}, {len(ranks)} of {len(expected_ranks)} ranks; (expected, got): {difference}"
    if set(hosts) != set(expected_hosts) or len(set(zip(hosts, expected_hosts))) != len(set(hosts)):
        return "wrong", f"{hosts} is no permutation of {expected_hosts}"
    if hosts != expected_hosts and not messages:
        return "reordered", ""
    if case["is_usual"]:
        return "wrong", f"a usual line was not reordered: {messages}"
    if hosts == expected_hosts and len(messages) == 1:
        return "explained", messages[0].split("because ")[-1]
    if not messages and (len(set(hosts)) == 1 or has_racks_together(hosts)):
        return "in order", ""
    return "wrong", f"{hosts} for {expected_hosts}, with {messages}"


def compare_inside_lab(tutti):
    os.environ.pop("OMPI_MCA_hwloc_base_binding_policy", None)
    os.environ.update(OMPI_ALLOW_RUN_AS_ROOT="1", OMPI_ALLOW_RUN_AS_ROOT_CONFIRM="1")
    os.environ["ASAN_OPTIONS"] = "detect_leaks=0"  # a sanitized library is preloaded into the shell
    cases = json.loads(Path("cases.json").read_text())
    for case in cases:
        case["outcome"], case["detail"] = compare_case(case, tutti)
    Path("results.json").write_text(json.dumps(cases))


def compare_cases(cases, tutti, directory):
    """Returns the cases with their outcomes. Those of one lab or allocation run together."""
    def get_allocation(case):
        return case["allocation"] if case["scheduler"] == "slurm" else ""

    results = []
    (directory / "racks.conf").write_text(CLUSTER)
    for allocation, group in groupby(sorted(cases, key=get_allocation), key=get_allocation):
        group = list(group)
        lab = [LAB / "slurm", "salloc", "-Q", *allocation.split()] if allocation else [
            LAB / "lab", "racks.conf", "--once", "--"]
        for start in range(0, len(group), 40):  # within the labs' timeouts
            (directory / "cases.json").write_text(json.dumps(group[start:start + 40]))
            subprocess.run([*lab, sys.executable, "-B", HERE / "differential.py", tutti, "--inside"], cwd=directory,
                           env={**os.environ, "XDG_CACHE_HOME": str(directory)}, check=True, stdin=subprocess.DEVNULL)
            results += json.loads((directory / "results.json").read_text())
    return results


def run_differential(tutti, mpiexecs, count, seed, allocations, part=slice(None)):
    """Without `allocations`, leaves out the combinations that need Slurm."""
    launchers = [*map(identify_launcher, mpiexecs), {"command": "srun", "family": "srun", "label": "srun"}]
    cases = create_cases(launchers, count, allocations, random.Random(seed))[part]
    with tempfile.TemporaryDirectory() as directory:
        return compare_cases([case for case in cases if allocations or case["scheduler"] != "slurm"], tutti,
                             Path(directory))


def print_summary(results):
    outcomes = ["reordered", "in order", "explained", "refused", "wrong"]
    print(f"{'':8}", *(f"{outcome:>10}" for outcome in outcomes))
    for label in [*sorted({case["launcher"]["label"] for case in results}), "all"]:
        counts = Counter(case["outcome"] for case in results if label in ("all", case["launcher"]["label"]))
        print(f"{label:8}", *(f"{counts[outcome]:10}" for outcome in outcomes))
    print(f"usual lines: {sum(case['is_usual'] for case in results)}")

    for reason, count in Counter(case["detail"] for case in results if case["outcome"] == "explained").most_common():
        print(f"{count:4}  {reason}")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("tutti", type=os.path.abspath)
    parser.add_argument("--count", type=int, default=240)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--mpiexec", nargs="+", default=MPIEXECS)
    parser.add_argument("--part", default="1/1", help="K/N runs every Nth combination, from the Kth on")
    parser.add_argument("--verbose", action="store_true", help="also list the combinations that were not reordered")
    parser.add_argument("--inside", action="store_true", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.inside:
        return compare_inside_lab(args.tutti)

    first, step = map(int, args.part.split("/"))
    part = slice(first - 1, None, step)
    results = run_differential(args.tutti, args.mpiexec, args.count, args.seed, ALLOCATIONS, part)
    print_summary(results)
    for case in results:
        if case["outcome"] == "wrong" or args.verbose and case["outcome"] == "explained":
            allocation = case["allocation"] if case["scheduler"] == "slurm" else ""
            print(f"{case['outcome']}: {case['scheduler']} {allocation} {case['hosts']}: {case['line']}\n"
                  f"    {case['detail']}")
    return any(case["outcome"] == "wrong" for case in results)


if __name__ == "__main__":
    sys.exit(main())
