/* Starts the report monitor, whose code only the sidecar loads. */
#include "offline/report_sidecar.h"

#include "common/command.h"
#include "offline/sidecar.h"
#include "report/monitor.h"
#include "report/monitor_client.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <unistd.h>

static void run_monitor(int program, void *state_descriptor)
{
    char *path = tutti_library_get_path("tutti/report.so");
    void *module = path ? dlopen(path, RTLD_LAZY) : nullptr;
    free(path);
    if (!module) return;

    auto run = (typeof(&tutti_report_monitor_run))dlsym(module, "tutti_report_monitor_run");
    if (run) run(program, *(int *)state_descriptor);
}

void tutti_report_sidecar_start(void)
{
    tutti_descriptor_path path;
    int descriptor = tutti_memory_descriptor_create(&path);
    if (descriptor < 0) return;

    if (tutti_file_size_is_allowed(sizeof(tutti_report_monitor_state)) &&
        !ftruncate(descriptor, sizeof(tutti_report_monitor_state)))
        tutti_sidecar_start(&(tutti_sidecar){.variable = TUTTI_REPORT_MONITOR_VARIABLE,
                                             .shared_descriptor = descriptor,
                                             .run = run_monitor,
                                             .argument = &descriptor});
    close(descriptor);
}
