/* The option tables of Open MPI 4 and 5, Hydra and srun, and each launcher's option syntax. */
#include "launch/launcher_options.h"

#include "common/program.h"

#include <stdlib.h>
#include <string.h>

typedef struct {
    tutti_launcher_kind kind;
    int value_count; /* an optional value must be attached to its option, and does not count */
    unsigned roles;
    const char *names; /* without dashes, each between blanks */
} option_group;

constexpr int UNKNOWN_VALUE_COUNT = -1;

static const option_group option_groups[] = {
    {TUTTI_OPEN_MPI, 1, TUTTI_ROLE_RANK_COUNT, " n np c "},
    {TUTTI_OPEN_MPI, 1, TUTTI_ROLE_HOSTFILE,
     " hostfile machinefile default-hostfile orte_default_hostfile prte_default_hostfile "},
    {TUTTI_OPEN_MPI, 1, TUTTI_ROLE_HOST_LIST, " H host "},
    {TUTTI_OPEN_MPI, 1, TUTTI_ROLE_MAPPING,
     " map-by mapby rank-by rankby N npernode npersocket ppr cpus-per-proc cpus-per-rank rmaps "
     "rmaps_base_mapping_policy rmaps_base_ranking_policy rmaps_default_mapping_policy "},
    {TUTTI_OPEN_MPI, 0, TUTTI_ROLE_MAPPING, " pernode bynode bycore byslot "},
    {TUTTI_OPEN_MPI, 1, TUTTI_ROLE_BINDING,
     " bind-to bindto cpu-list cpu-set hwloc_base_binding_policy hwloc_default_binding_policy "},
    {TUTTI_OPEN_MPI, 0, TUTTI_ROLE_BINDING, " bind-to-core bind-to-socket use-hwthread-cpus "},
    {TUTTI_OPEN_MPI, 1, TUTTI_ROLE_FIXED_PLACEMENT, " rf rankfile orte_rankfile add-host add-hostfile "},
    {TUTTI_OPEN_MPI, 1, TUTTI_ROLE_SIDE_EFFECT,
     " output output-filename output-directory xml-file xterm stdin report-pid report-uri report-events "
     "preload-files debugger display orte_output_filename "},
    {TUTTI_OPEN_MPI, 0, TUTTI_ROLE_SIDE_EFFECT,
     " xml tag-output timestamp-output debug tv stop-on-exec stop-in-init stop-in-app continuous display-map "
     "display-allocation display-topo display-devel-map display-devel-allocation display-diffable-map "
     "report-bindings "},
    {TUTTI_OPEN_MPI, 1, TUTTI_ROLE_PROGRAM_FILE, " app "},
    {TUTTI_OPEN_MPI, 0, TUTTI_ROLE_STAGING, " s preload-binary "},
    {TUTTI_OPEN_MPI, 1, TUTTI_ROLE_DIRECTORY, " wdir wd "},
    {TUTTI_OPEN_MPI, 0, TUTTI_ROLE_DIRECTORY, " set-cwd-to-session-dir "},
    {TUTTI_OPEN_MPI, 1, TUTTI_ROLE_SEARCH_PATH, " path "},
    {TUTTI_OPEN_MPI, 2, 0, " mca gmca omca gomca pmixmca gpmixmca prtemca "},
    {TUTTI_OPEN_MPI, 1, 0,
     " x am amca tune cf cartofile hnp launch-agent exec-agent max-restarts max-vm-size ompi-server personality "
     "prefix pmix-prefix app-prefix timeout spawn-timeout tmpdir pset runtime-options rtos stream-buffering with-ft "
     "initial-errhandler soft arch file memory-alloc-kinds gpu-support forward-signals "},
    {TUTTI_OPEN_MPI, 0, 0,
     " allow-run-as-root oversubscribe nooversubscribe nolocal noprefix q quiet v verbose enable-recovery "
     "disable-recovery merge-stderr-to-stdout do-not-launch "},

    {TUTTI_HYDRA, 1, TUTTI_ROLE_RANK_COUNT, " n np "},
    {TUTTI_HYDRA, 1, TUTTI_ROLE_HOSTFILE, " f hostfile machinefile machine "},
    {TUTTI_HYDRA, 1, TUTTI_ROLE_HOST_LIST, " host hosts hostlist machines machinelist "},
    {TUTTI_HYDRA, 1, TUTTI_ROLE_MAPPING, " ppn perhost grr "},
    {TUTTI_HYDRA, 0, TUTTI_ROLE_MAPPING, " rr "},
    {TUTTI_HYDRA, 1, TUTTI_ROLE_BINDING, " bind-to binding map-by membind cpu-bind "},
    {TUTTI_HYDRA, 1, TUTTI_ROLE_FIXED_PLACEMENT, " rankmap hosts-group "},
    {TUTTI_HYDRA, 1, TUTTI_ROLE_SIDE_EFFECT,
     " outfile-pattern errfile-pattern outfile errfile output-from prepend-pattern gtool gtoolfile gdb-args s "},
    {TUTTI_HYDRA, 0, TUTTI_ROLE_SIDE_EFFECT, " l prepend-rank prepend-timestamp gdb aps mps trace "},
    {TUTTI_HYDRA, 1, TUTTI_ROLE_PROGRAM_FILE, " configfile "},
    {TUTTI_HYDRA, 1, TUTTI_ROLE_DIRECTORY, " wdir gwdir "},
    {TUTTI_HYDRA, 1, TUTTI_ROLE_SEARCH_PATH, " path gpath "},
    {TUTTI_HYDRA, 2, 0, " genv env "},
    {TUTTI_HYDRA, 1, 0,
     " genvlist envlist genvexcl envexcl launcher launcher-exec bootstrap bootstrap-exec bootstrap-exec-args rmk "
     "topolib demux iface localhost nameserver order-nodes usize g gpus-per-proc gpu-subdevs-per-proc "
     "memory-alloc-kinds "},
    {TUTTI_HYDRA, 0, 0,
     " genvall genvnone envall envnone enable-x disable-x disable-auto-cleanup print-all-exitcodes pmi-port v "
     "verbose "},

    {TUTTI_SRUN, 1, TUTTI_ROLE_RANK_COUNT, " n ntasks "},
    {TUTTI_SRUN, 1, TUTTI_ROLE_HOSTFILE, " F nodefile "},
    {TUTTI_SRUN, 1, TUTTI_ROLE_HOST_LIST, " w nodelist "},
    {TUTTI_SRUN, 1, TUTTI_ROLE_NODE_COUNT, " N nodes "},
    {TUTTI_SRUN, 1, TUTTI_ROLE_NODE_OFFSET, " r relative "},
    {TUTTI_SRUN, 1, TUTTI_ROLE_NODE_EXCLUSION, " x exclude "},
    {TUTTI_SRUN, 1, TUTTI_ROLE_TASK_LIMIT,
     " ntasks-per-node tasks-per-node ntasks-per-socket ntasks-per-core ntasks-per-gpu "},
    {TUTTI_SRUN, 1, TUTTI_ROLE_MAPPING, " m distribution "},
    {TUTTI_SRUN, 1, TUTTI_ROLE_FIXED_PLACEMENT, " het-group jobid "},
    {TUTTI_SRUN, 1, TUTTI_ROLE_SIDE_EFFECT,
     " o output e error i input open-mode prolog epilog task-prolog task-epilog profile "},
    {TUTTI_SRUN, 0, TUTTI_ROLE_SIDE_EFFECT, " l label pty u unbuffered "},
    {TUTTI_SRUN, 0, TUTTI_ROLE_PROGRAM_FILE, " multi-prog "},
    {TUTTI_SRUN, 0, TUTTI_ROLE_STAGING, " bcast "},
    {TUTTI_SRUN, 1, TUTTI_ROLE_DIRECTORY, " D chdir container "},
    {TUTTI_SRUN, 1, TUTTI_ROLE_PLUGIN, " mpi "},
    {TUTTI_SRUN, 1, 0,
     " A account acctg-freq B extra-node-info b begin bb bbf bcast-exclude C constraint c cpus-per-task "
     "cluster-constraint comment container-id cores-per-socket cpu-bind cpu_bind cpu-freq cpus-per-gpu d dependency "
     "deadline delay-boot export extra G gpus gid gpu-bind gpu-freq gpus-per-node gpus-per-socket gpus-per-task gres "
     "gres-flags hint J job-name L licenses M clusters mail-type mail-user mcs-label mem mem-bind mem_bind "
     "mem-per-cpu mem-per-gpu mincpus msg-timeout network p partition power prefer priority q qos reservation S "
     "core-spec segment signal slurmd-debug sockets-per-node switches T threads t time thread-spec threads-per-core "
     "time-min tmp tres-bind tres-per-task uid W wait wckey "},
    {TUTTI_SRUN, 0, 0,
     " E preserve-env H hold h help I immediate K kill-on-bad-exit k no-kill O overcommit Q quiet s oversubscribe V "
     "version v verbose X disable-status Z no-allocate compress contiguous exact exclusive nice overlap propagate "
     "quit-on-interrupt reboot resv-ports send-libs spread-job test-only usage use-min-nodes x11 "},
};

/* Returns the first group that has the first `length` bytes of `name` as a name or, with `is_prefix`, as the start of
 * one. The launcher itself refuses an ambiguous prefix. */
static const option_group *find_group(tutti_launcher_kind kind, const char *name, size_t length, bool is_prefix)
{
    static const option_group unknown = {.value_count = UNKNOWN_VALUE_COUNT};
    char pattern[64];
    snprintf(pattern, sizeof pattern, " %.*s%s", (int)length, name, is_prefix ? "" : " ");

    for (int i = 0; length && i < TUTTI_COUNT(option_groups); i++)
        if (option_groups[i].kind == kind && strstr(option_groups[i].names, pattern)) return &option_groups[i];
    return &unknown;
}

static tutti_launcher_option *add_option(tutti_option_list *list, unsigned roles)
{
    tutti_launcher_option *option = tutti_array_append(&list->items, &list->count, &list->capacity, sizeof *option);
    *option = (tutti_launcher_option){.value = "", .roles = roles};
    return option;
}

/* Adds arguments 1 to `value_count` as the option's values, as far as there are any. Returns the arguments used. */
static size_t add_values(tutti_launcher_option *option, char *const *arguments, size_t count, size_t value_count)
{
    size_t used_count = MIN(1 + value_count, count);
    for (size_t i = 1; i < used_count; i++) {
        tutti_argument_list_add(&option->arguments, "%s", arguments[i]);
        option->value = option->arguments.items[i];
    }
    return used_count;
}

static size_t parse_short_options(tutti_option_list *list, char *const *arguments, size_t count)
{
    for (const char *letter = arguments[0] + 1; *letter; letter++) {
        const option_group *group = find_group(TUTTI_SRUN, letter, 1, false);
        tutti_launcher_option *option = add_option(list, group->roles);
        bool has_optional_value = strchr("IKk", *letter);
        if (group->value_count == 0 && !has_optional_value) {
            tutti_argument_list_add(&option->arguments, "-%c", *letter);
            continue;
        }

        tutti_argument_list_add(&option->arguments, "-%s", letter);
        option->value = option->arguments.items[0] + 2;
        return add_values(option, arguments, count, group->value_count == 1 && !letter[1]);
    }
    return 1;
}

/* Plugins and later releases add options. Such an option has a value unless another option or a program follows. */
static int infer_value_count(char *const *arguments, size_t count)
{
    if (count < 2 || arguments[1][0] == '-') return 0;
    return !tutti_program_is_executable(arguments[1]);
}

static bool contains_rankfile(const tutti_launcher_option *option)
{
    return option->roles & TUTTI_ROLE_MAPPING && strcasestr(option->value, "rankfile");
}

static size_t parse_long_option(tutti_option_list *list, tutti_launcher_kind kind, char *const *arguments, size_t count)
{
    const char *name = arguments[0] + strspn(arguments[0], "-");
    size_t name_length = strcspn(name, "=");
    const option_group *group = find_group(kind, name, name_length, false);
    if (!group->names && kind == TUTTI_SRUN) group = find_group(kind, name, name_length, true);

    tutti_launcher_option *option = add_option(list, group->roles);
    tutti_argument_list_add(&option->arguments, "%s", arguments[0]);

    int value_count = group->names ? group->value_count : infer_value_count(arguments, count);
    bool has_attached_value = name[name_length] == '=';
    if (has_attached_value) {
        option->value = strchr(option->arguments.items[0], '=') + 1;
        value_count = MAX(value_count - 1, 0);
    }
    if (kind == TUTTI_HYDRA && group->value_count == 2) { /* -genv NAME VALUE, or -genv NAME=VALUE */
        const char *variable = !has_attached_value && count > 1 ? arguments[1] : option->value;
        if (strchr(variable, '=')) value_count--;
    }
    size_t used_count = add_values(option, arguments, count, value_count);

    bool is_mca_parameter = kind == TUTTI_OPEN_MPI && used_count == 3;
    if (is_mca_parameter) option->roles = find_group(kind, arguments[1], strlen(arguments[1]), false)->roles;
    if (contains_rankfile(option)) option->roles |= TUTTI_ROLE_FIXED_PLACEMENT;
    return used_count;
}

size_t tutti_option_list_parse(tutti_option_list *list, tutti_launcher_kind kind, char *const *arguments, size_t count)
{
    const char *argument = arguments[0];
    if (argument[0] != '-' || !argument[1]) {
        tutti_argument_list_add(&add_option(list, 0)->arguments, "%s", argument);
        return 1;
    }

    if (kind == TUTTI_SRUN && argument[1] != '-') return parse_short_options(list, arguments, count);
    return parse_long_option(list, kind, arguments, count);
}

void tutti_option_list_free(tutti_option_list *list)
{
    for (size_t i = 0; i < list->count; i++) tutti_argument_list_free(&list->items[i].arguments);
    free(list->items);
    *list = (tutti_option_list){};
}
