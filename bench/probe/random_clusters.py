#!/usr/bin/env python3
"""Times an allreduce on random emulated clusters, planned from tutti's measurement and from the true file.

Exits 1 unless the first is within 10% of the second on at least 90% of the clusters.
"""

import argparse
import os
import random
import subprocess
import sys
import tempfile
from pathlib import Path

LAB = Path(__file__).resolve().parent.parent / "lab"


def generate_cluster(seed: int) -> tuple[str, str]:
    """A cluster file and a placement: 2 to 4 racks of 2 to 5 scattered hosts, with 1 to 3 ranks on each."""
    generator = random.Random(seed)
    sizes = [generator.randint(2, 5) for _ in range(generator.randint(2, 4))]
    hosts = generator.sample(range(sum(sizes)), sum(sizes))
    placement = [str(host) for host in hosts for _ in range(generator.randint(1, 3))]
    generator.shuffle(placement)
    racks = [f"r{rack}" for rack in range(len(sizes))]
    lines = []
    for rack, size in zip(racks, sizes):
        members = [f"n{hosts.pop()}" for _ in range(size)]
        uplink_rate = generator.choice([40, 50, 100, 150, 200])
        lines.append(f"SwitchName={rack} Nodes={','.join(members)} Rate={uplink_rate}Mbit")
        base_rate = generator.choice([100, 200, 400])
        lines += [f"NodeName={name} Rate={generator.choice([base_rate] * 6 + [50, 100, 400])}Mbit" for name in members]
    if len(racks) > 2 and generator.random() < 0.6:
        lines.append(f"SwitchName=pod Switches={racks.pop()},{racks.pop()} Rate={generator.choice([20, 50, 100])}Mbit")
        racks.append("pod")
    return "\n".join([f"SwitchName=core Switches={','.join(racks)}", *lines, ""]), ",".join(placement)


def compare_plans(seed: int, args: argparse.Namespace, directory: Path) -> float:
    text, placement = generate_cluster(seed)
    truth, cache = directory / "true.conf", directory / f"cache{seed}"
    truth.write_text(text)

    def run(*arguments: str | Path) -> str:
        job = [sys.executable, LAB / "lab", truth, "--place", placement, "--timeout", "40", "--"]
        job += ["env", f"XDG_CACHE_HOME={cache}", args.tutti, "run", *arguments]
        return subprocess.run([str(word) for word in job], check=True, stdout=subprocess.PIPE, text=True).stdout

    def time_allreduce(*options: str | Path) -> float:
        return float(run(*options, directory / "collbench", "3", f"allreduce:{args.bytes}").split()[2]) / 1000

    if args.busy_core:
        with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as spinner:
            try:
                os.sched_setaffinity(spinner.pid, {min(os.sched_getaffinity(0))})
                run(directory / "collbench", "1", "allreduce:8")
            finally:
                spinner.kill()
        measured = time_allreduce("--cluster", next(cache.glob("tutti/job-*")))
    else:
        measured = time_allreduce()
    configured = time_allreduce("--cluster", truth)
    hosts, ranks = text.count("NodeName"), placement.count(",") + 1
    print(f"{seed:4} {hosts:5} {ranks:5} {configured:9.1f} {measured:9.1f} {measured / configured:6.2f}", flush=True)
    if measured > 1.1 * configured:
        print(text, *(path.read_text() for path in cache.glob("tutti/job-*")), sep="\n", file=sys.stderr)
    return measured / configured


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tutti", help="the tutti command, built against Open MPI")
    parser.add_argument("--first", type=int, default=0, help="seed")
    parser.add_argument("--count", type=int, default=30)
    parser.add_argument("--bytes", type=int, default=2**19)
    parser.add_argument("--busy-core", action="store_true", help="keep one core busy while tutti measures")
    args = parser.parse_args()
    print("seed hosts ranks   true ms  measured  ratio")
    with tempfile.TemporaryDirectory() as directory:
        subprocess.run(["mpicc.openmpi", "-O2", LAB / "collbench.c", "-lm", "-o", f"{directory}/collbench"], check=True)
        ratios = [compare_plans(seed, args, Path(directory)) for seed in range(args.first, args.first + args.count)]
    close_count = sum(ratio <= 1.1 for ratio in ratios)
    print(f"{close_count} of {len(ratios)} within 10%; the worst ratio is {max(ratios):.2f}")
    return 0 if close_count >= 0.9 * len(ratios) else 1


if __name__ == "__main__":
    sys.exit(main())
