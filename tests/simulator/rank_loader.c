/* The dynamic loader shares the variables of one file, so each copy is a new file in memory. */
#include "simulator/rank_loader.h"

#include "simulator/scheduler.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <unistd.h>

sim_file_path sim_get_descriptor_path(int descriptor)
{
    sim_file_path path;
    snprintf(path.text, sizeof path.text, "/proc/self/fd/%d", descriptor);
    return path;
}

void *sim_load_symbol(const char *module, const char *symbol)
{
    int source = open(module, O_RDONLY | O_CLOEXEC), copy = memfd_create("rank", MFD_CLOEXEC);
    if (source < 0 || copy < 0 || sendfile(copy, source, nullptr, INT32_MAX) < 0) sim_fail("cannot copy %s", module);
    close(source);

    void *library = dlopen(sim_get_descriptor_path(copy).text, RTLD_LAZY);
    void *address = library ? dlsym(library, symbol) : nullptr;
    if (!address) sim_fail("%s", dlerror());
    return address;
}
