#!/bin/sh
# Times tutti's start-up in milliseconds: on each emulated cluster first with an empty cache and then twice with what
# that left, and on one host. Usage: bench/probe/start_up.sh BUILD_DIRECTORY (built against Open MPI with TUTTI_TESTS=ON)
set -eu
program=$(realpath "$1")/bench/probe/probe_start_up
lab=$(dirname "$0")/../lab
cache=$(mktemp -d)
trap 'rm -r "$cache"' EXIT

time_start_up() {
    "$lab/lab" "$lab/clusters/$1.conf" --place "$2" --timeout 30 -- env XDG_CACHE_HOME="$cache/$1" "$program"
}

printf '%-8s %8s %8s %8s\n' cluster first reuse reuse
for job in flat:1 nodes:4 racks:1 mixed:1 sites:1 shallow:1; do
    name=${job%:*} placement=block:${job#*:}
    printf '%-8s %8s %8s %8s\n' "$name" "$(time_start_up "$name" "$placement")" "$(time_start_up "$name" "$placement")" \
        "$(time_start_up "$name" "$placement")"
done
printf '%-8s %8s\n' "one host" "$(time_start_up flat 0,0)"
