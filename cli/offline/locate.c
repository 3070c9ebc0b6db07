/* tutti locate SEGMENT PROGRAM: prints what the launcher has given this rank. `tutti launch` starts it in place of
 * PROGRAM. It uses no MPI. */
#include "common/command.h"
#include "common/locate_format.h"
#include "common/program.h"
#include "topology/hostlist.h"
#include "util/text.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>
#include <xxhash.h>

constexpr size_t MAX_VARIABLE_BYTES = 256;
constexpr size_t MAX_NUMA_NODES = 1024;

/* An inner launcher's variables come first, because an mpiexec may start its daemons with srun. */
static void find_rank(const char **rank, const char **rank_count)
{
    static const char *const variables[][2] = {{"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"},
                                               {"PMI_RANK", "PMI_SIZE"},
                                               {"PMI_ID", "PMI_SIZE"},
                                               {"SLURM_PROCID", "SLURM_STEP_NUM_TASKS"}};
    *rank = nullptr;
    for (int i = 0; !*rank && i < TUTTI_COUNT(variables); i++) {
        *rank = getenv(variables[i][0]);
        *rank_count = getenv(variables[i][1]);
    }
}

/* Returns the value of `key` in `status`, the text of /proc/self/status, for free(). */
static char *get_status_value(const char *status, const char *key)
{
    const char *line = strstr(status, key);
    const char *value = line ? line + strlen(key) : "unknown";
    value += strspn(value, " \t");
    return strndup(value, strcspn(value, "\n"));
}

static uint64_t hash_text(const char *text, uint64_t seed)
{
    return text ? XXH64(text, strlen(text) + 1, seed) : XXH64("", 0, seed);
}

static uint64_t compute_signature(const char *memory_nodes)
{
    static const char *const variables[] = {"OMPI_COMM_WORLD_LOCAL_RANK",
                                            "OMPI_COMM_WORLD_LOCAL_SIZE",
                                            "OMPI_MCA_mpi_oversubscribe",
                                            "OMPI_MCA_orte_bound_at_launch",
                                            "MPI_LOCALRANKID",
                                            "MPI_LOCALNRANKS",
                                            "HYDRA_BSTRAP_LAUNCHER",
                                            "SLURM_LOCALID",
                                            "SLURM_CPUS_PER_TASK",
                                            "OMP_NUM_THREADS",
                                            "CUDA_VISIBLE_DEVICES",
                                            "ROCR_VISIBLE_DEVICES",
                                            "HIP_VISIBLE_DEVICES",
                                            "GPU_DEVICE_ORDINAL",
                                            "ZE_AFFINITY_MASK"};

    /* Both stay zero on a kernel without NUMA. */
    int policy = 0;
    unsigned long policy_nodes[MAX_NUMA_NODES / LONG_WIDTH] = {};
    syscall(SYS_get_mempolicy, &policy, policy_nodes, MAX_NUMA_NODES, nullptr, 0);

    uint64_t signature = hash_text(memory_nodes, XXH64(policy_nodes, sizeof policy_nodes, policy));
    for (int i = 0; i < TUTTI_COUNT(variables); i++) signature = hash_text(getenv(variables[i]), signature);
    return signature;
}

static void print_variables(void)
{
    static const char *const prefixes[] = {TUTTI_LAYOUT_VARIABLES, TUTTI_LAUNCHER_VARIABLES};
    for (char **variable = environ; *variable; variable++) {
        if (!tutti_has_any_prefix(*variable, prefixes, TUTTI_COUNT(prefixes))) continue;
        bool is_printable = strlen(*variable) <= MAX_VARIABLE_BYTES && !strchr(*variable, '\n');
        printf(TUTTI_LOCATE_VARIABLE "%.*s\n", (int)strcspn(*variable, is_printable ? "" : "="), *variable);
    }
}

static void print_rank(const char *rank, const char *rank_count, char **argv, const char *status)
{
    char host[HOST_NAME_MAX + 1] = "";
    gethostname(host, sizeof host - 1);
    const char *node = getenv("SLURMD_NODENAME");
    char *cpus = get_status_value(status, "Cpus_allowed_list:");
    char *memory_nodes = get_status_value(status, "Mems_allowed_list:");

    if (cpus && memory_nodes)
        printf(TUTTI_LOCATE_RANK "%s %s %s %d %" PRIx64 " %s %s %s " TUTTI_LOCATE_END "\n", rank,
               rank_count ? rank_count : "0", argv[1], tutti_program_is_executable(argv[2]),
               compute_signature(memory_nodes), cpus, tutti_name_escape(host).text,
               tutti_name_escape(node ? node : host).text);
    free(cpus);
    free(memory_nodes);
}

tutti_command tutti_command_locate;

int tutti_command_locate(int argc, char **argv)
{
    tutti_error error;
    const char *rank, *rank_count;
    find_rank(&rank, &rank_count);
    if (argc != 3 || !rank)
        return tutti_command_exit(tutti_fail(&error, TUTTI_INVALID, "only 'tutti launch' starts 'locate'"), &error);

    char *process_status;
    tutti_status status = tutti_text_read("/proc/self/status", "file", TUTTI_MIB, &process_status, &error);
    if (status) return tutti_command_exit(status, &error);

    if (!strcmp(rank, "0")) print_variables();
    print_rank(rank, rank_count, argv, process_status);
    free(process_status);
    return EXIT_SUCCESS;
}
