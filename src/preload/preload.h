/* libtutti_preload is the only library in LD_PRELOAD, and depends on no MPI. It defines every MPI function that any
 * build wraps. The first call to one of them finds the process's MPI library and loads the wrappers of a build that
 * serves it. From then on, each function is a jump to its wrapper, or to the native MPI if there is none. */
#pragma once

#include <dlfcn.h>
#include <link.h>

/* Returns the library that contains `address`, or null. */
static inline struct link_map *tutti_library_find_by_address(const void *address)
{
    Dl_info info;
    void *library = nullptr;
    return address && dladdr1(address, &info, &library, RTLD_DL_LINKMAP) ? library : nullptr;
}

/* Returns the definition of `name` that libtutti_preload hides, or null. The wrappers forward calls to it. It is weak,
 * so it is null itself if a wrapper has been loaded without libtutti_preload. */
[[gnu::weak]] void *tutti_preload_find_next(const char *name);
