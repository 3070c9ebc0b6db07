#!/usr/bin/env python3
"""Checks what tutti infers from real measurements of emulated clusters. It needs an idle machine.

Exits 1 if a finding is wrong. BUILD must be built against Open MPI with TUTTI_TESTS=ON.
"""

import argparse
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

LAB = Path(__file__).resolve().parent.parent / "lab/lab"
RACKS = """SwitchName=core Switches=a,b,c
SwitchName=a Nodes=n[0,3] Rate=25Mbit
SwitchName=b Nodes=n[1,4] Rate=25Mbit
SwitchName=c Nodes=n[2,5] Rate=25Mbit
NodeName=n[0-5] Rate=50Mbit
"""
SITES = RACKS.replace("Rate=25Mbit", "Rate=200Mbit Latency=4ms").replace("Rate=50Mbit", "Rate=100Mbit")
CAPPED = "SwitchName=core Nodes=n[0-1]\nNodeName=n[0-1] Rate=120Mbit FlowRate=30Mbit\n"
SHALLOW = "SwitchName=core Nodes=n[0-9]\nNodeName=n[0-9] Rate=100Mbit Buffer=64KiB\nNodeName=n2 Rate=50Mbit\n"


def run_job(directory: Path, cluster: str, placement: str, *command: str | Path) -> "subprocess.CompletedProcess[str]":
    path = directory / "true.conf"
    path.write_text(cluster)
    environment = {**os.environ, "XDG_CACHE_HOME": str(directory), "TUTTI_PROBE_SECONDS": "20"}
    return subprocess.run([LAB, path, "--place", placement, "--timeout", "60", "--", *command], env=environment,
                          capture_output=True, text=True, check=True)


def list_racks(text: str) -> list[str]:
    return sorted(re.findall(r"^SwitchName=.* Nodes=(\S+)", text, re.MULTILINE))


def check_findings(build: Path, directory: Path) -> Iterator[tuple[str, bool]]:
    def describe(cluster: str, placement: str = "block:1") -> str:
        return run_job(directory, cluster, placement, build / "tests/probe/probe_print_topology").stdout

    first = describe(RACKS)
    yield "racks", list_racks(first) == ["n[0,3]", "n[1,4]", "n[2,5]"]

    stored = next(directory.glob("tutti/measurements-*"))
    inode = stored.stat().st_ino
    yield "racks of some of the hosts", list_racks(describe(RACKS, "0,3,1,4,4")) == ["n[0,3]", "n[1,4]"]
    yield "reuse", describe(RACKS) == first and stored.stat().st_ino == inode

    recabled = RACKS.replace("n[0,3]", "n[0,1]").replace("n[1,4]", "n[3,4]")
    yield "racks that changed", list_racks(describe(recabled)) == ["n[0-1]", "n[2,5]", "n[3-4]"]

    found = run_job(directory, SITES, "block:1", build / "bin/tutti", "probe").stdout
    yield "sites that differ in latency", len(re.findall(r"^SwitchName=.* Nodes=.* Latency=", found, re.MULTILINE)) == 3

    found = run_job(directory, CAPPED, "block:4", build / "bin/tutti", "probe").stdout
    rates = re.search(r"NodeName=n\[0-1\] Rate=(\d+)Mbit FlowRate=(\d+)Mbit", found)
    yield "capped connections", rates is not None and int(rates[1]) > 2 * int(rates[2])

    done = run_job(directory, SHALLOW, "block:1", build / "bin/tutti", "probe")
    yield "slow host", re.findall(r"(\S+) is much slower", done.stderr) == ["n2"]
    yield "shallow buffers", re.search(r"NodeName=n2 .*Buffer=", done.stdout) is not None


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", metavar="BUILD", type=Path)
    build = parser.parse_args().build.resolve()
    failure_count = 0
    with tempfile.TemporaryDirectory() as directory:
        for name, is_right in check_findings(build, Path(directory)):
            print(f"{name:30}{'right' if is_right else 'WRONG'}", flush=True)
            failure_count += not is_right
    return int(failure_count > 0)


if __name__ == "__main__":
    sys.exit(main())
