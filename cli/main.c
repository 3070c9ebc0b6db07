/* The tutti command: the table of subcommands. Each lives in a module that is loaded on demand, so that `tutti run`
 * starts in a millisecond without MPI, BLAS or Scotch. */
#include "common/command.h"
#include "common/program.h"
#include "pmpi/watchdog_client.h"
#include "topology/yaml.h"
#include "util/preload_variable.h"

#include <dlfcn.h>
#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static const struct {
    const char *name, *module, *summary;
} commands[] = {
    {"launch", "launch", "Order the hosts and start an unchanged MPI program, in place of mpiexec or srun"},
    {"run", "offline", "Run an unchanged MPI program with faster collectives"},
    {"status", "offline", "Show where the ranks of a running job are, and why it hangs"},
    {"report", "report", "Turn a job's report into a page, or show that of an unfinished job"},
    {"probe", "mpi", "Measure the network and write a cluster file"},
    {"bench", "mpi", "Time the collectives of the native MPI and of tutti on this cluster"},
    {"explain", "offline", "Show the plans for a collective and their predicted times"},
    {"schedule", "offline", "Find the best broadcast for hosts with given costs per send"},
    {"place", "launch", "Map ranks to hosts from recorded traffic"},
    {"matvec", "coded", "Multiply a matrix by vectors without waiting for stragglers"},
    {"matmul", "coded", "Multiply two matrices without waiting for stragglers"},
    {"sort", "coded", "Sort the lines or records of a file"},
    {"simulate", "coded", "Compare the codes' storage and delay under stragglers"},
    {"settings", "offline", "List the TUTTI_* settings"},
};

static void print_usage(FILE *out)
{
    fputs("Usage: tutti COMMAND [OPTION...]\nMake unchanged MPI programs faster by adapting their communication to the "
          "network.\n\n"
          "Put 'tutti' before a line of srun, mpiexec or mpirun, with any options of 'tutti launch' between\n"
          "them, or use a command:\n\n",
          out);
    for (int i = 0; i < TUTTI_COUNT(commands); i++) fprintf(out, "  %-9s %s\n", commands[i].name, commands[i].summary);
    fputs("\nExamples:\n  tutti srun -c2 --cpu-bind=cores ./app\n  tutti --report mpiexec -n 64 --bind-to core ./app\n"
          "  tutti launch -n 64 --hostfile hosts ./app\n\n"
          "'tutti COMMAND --help' gives a command's options, and 'tutti --version' the MPIs it was built for.\n",
          out);
}

/* Returns the ABI that suits the launcher of this process, or null. */
static const char *get_launcher_abi(void)
{
    if (getenv("OMPI_COMM_WORLD_SIZE")) return TUTTI_ABI_OPEN_MPI;
    return getenv("PMI_RANK") || getenv("PMI_ID") ? TUTTI_ABI_MPICH : nullptr;
}

/* Returns whether the MPI library of `build` is installed in the same prefix as the parent process, which in a rank is
 * the launcher or its daemon. */
static bool is_in_launcher_prefix(const tutti_build *build)
{
    char link[64];
    snprintf(link, sizeof link, "/proc/%d/exe", getppid());
    char launcher[PATH_MAX];
    if (!*build->file_name || !realpath(link, launcher)) return false;

    char path[2 * PATH_MAX];
    snprintf(path, sizeof path, "%s/../lib/%s", dirname(launcher), build->file_name);
    return access(path, F_OK) == 0;
}

/* Releases of one family share their ABI, but a launcher may be unable to start the library of another release. */
static const tutti_build *select_launcher_build(const tutti_build_list *builds)
{
    const char *abi = get_launcher_abi();
    for (size_t i = 0; abi && i < builds->count; i++) {
        const tutti_build *build = &builds->items[i];
        if (!strcmp(build->abi, abi) && is_in_launcher_prefix(build)) return build;
    }
    return tutti_builds_select(builds, abi, nullptr);
}

/* The modules that are MPI programs come from the build that suits their launcher. The caller frees the path. */
static char *find_module(const char *module)
{
    char file[64];
    snprintf(file, sizeof file, "tutti/%s.so", module);
    if (strcmp(module, "mpi") != 0 && strcmp(module, "coded") != 0) return tutti_library_get_path(file);

    tutti_build_list builds = tutti_installation_list_builds();
    const tutti_build *build = select_launcher_build(&builds);
    char *path;
    if (!build || asprintf(&path, "%s/%s", build->directory, file) < 0) path = tutti_library_get_path(file);
    free(builds.items);
    return path;
}

/* Returns null on failure, which dlerror() explains. */
static void *load_symbol(const char *module, const char *symbol)
{
    char *path = find_module(module);
    void *library = path ? dlopen(path, RTLD_LAZY | RTLD_GLOBAL) : nullptr;
    free(path);
    return library ? dlsym(library, symbol) : nullptr;
}

/* Exported, so that the cluster reader finds it in whichever module or library that runs. */
tutti_status tutti_yaml_translate(const char *yaml, const char *origin, char **text, tutti_error *error)
{
    auto translate = (typeof(&tutti_yaml_translate))load_symbol("yaml", "tutti_yaml_translate");
    if (translate) return translate(yaml, origin, text, error);

    if (error) snprintf(error->message, sizeof error->message, "cannot read YAML: %s", dlerror());
    return TUTTI_IO;
}

/* The preloaded wrappers would start tutti in MPI_Init, before `tutti probe` or `tutti bench` has read its options. */
static void restart_without_preload(char **argv)
{
    if (!tutti_preload_variable_remove()) return;

    tutti_watchdog_cancel();
    char *path = realpath("/proc/self/exe", nullptr);
    if (path) execv(path, argv);
    free(path);
}

/* Calls tutti_command_NAME in `module`, with `title` as the program's name. */
static int call_command(const char *name, const char *module, char *title, int argc, char **argv)
{
    char symbol[64];
    snprintf(symbol, sizeof symbol, "tutti_command_%s", name);
    tutti_command *command = (tutti_command *)load_symbol(module, symbol);
    if (!command) {
        fprintf(stderr, "tutti: '%s' is not part of this installation: %s\n", name, dlerror());
        return EXIT_FAILURE;
    }

    argv[0] = title;
    return command(argc, argv);
}

static int call_subcommand(const char *name, const char *module, int argc, char **argv)
{
    if (!strcmp(module, "mpi")) restart_without_preload(argv);

    static char title[64];
    snprintf(title, sizeof title, "tutti %s", name);
    return call_command(name, module, title, argc - 1, argv + 1);
}

int main(int argc, char **argv)
{
    if (argc == 3 && !strcmp(argv[1], "help")) {
        argv[1] = argv[2];
        argv[2] = "--help";
    }

    const char *word = argc > 1 ? argv[1] : "";
    for (int i = 0; i < TUTTI_COUNT(commands); i++)
        if (!strcmp(word, commands[i].name)) return call_subcommand(word, commands[i].module, argc, argv);
    if (!strcmp(word, "--version")) return call_subcommand("version", "mpi", argc, argv);
    if (!strcmp(word, "locate")) return call_subcommand(word, "offline", argc, argv); /* for `tutti launch` alone */

    bool is_help = !strcmp(word, "--help") || !strcmp(word, "-h") || !strcmp(word, "help");
    if (!is_help && (*word == '-' || tutti_program_is_launcher(word)))
        return call_command("launch_line", "launch", "tutti", argc, argv);

    if (*word && !is_help) fprintf(stderr, "tutti: '%s' is not a command\n\n", word);
    print_usage(is_help ? stdout : stderr);
    return is_help ? EXIT_SUCCESS : EXIT_FAILURE;
}
