#!/bin/sh
# print_rank.sh LABEL: prints what the launcher has given this rank, in fields between bars. It shares no code with tutti.
while read -r key value; do
    case $key in Cpus_allowed_list:) cpus=$value ;; Mems_allowed_list:) memory_nodes=$value ;; esac
done </proc/self/status
read -r host </proc/sys/kernel/hostname
variables=$(env | grep -E -e '^SLURM_(DIST|NTASKS|NNODES|CPUS_PER|MPI|STEP_NUM)|^PMI_(SIZE|FD)|^MPI_LOCAL' \
    -e '^OMPI_(UNIVERSE|COMMAND|ARGV|NUM_APP|COMM_WORLD_(LOCAL_)?SIZE|MCA_(rmaps|hwloc|mpi_over|orte_(num|app|bound)))' |
    sed 's/^PMI_FD=.*/PMI_FD/' | sort | tr '\n' ' ')
rank=${OMPI_COMM_WORLD_RANK-${PMI_RANK-$SLURM_PROCID}}
[ "$rank" != 0 ] || cat >/dev/null # so that the launcher never forwards input to a rank that has exited
printf 'rank|%s|%s|%s|%s|%s|%s|%s|%s\n' "$rank" "$host" \
    "${OMPI_COMM_WORLD_LOCAL_RANK-${MPI_LOCALRANKID-$SLURM_LOCALID}}" "$cpus" "$memory_nodes" \
    "${CUDA_VISIBLE_DEVICES-}" "$*" "$variables"
