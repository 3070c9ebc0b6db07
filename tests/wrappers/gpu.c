/* Preloaded, this makes a rank find what it looks for wherever the pattern has a word of GPU_FILES.
 * GPU_VENDOR is the PCI vendor id of every render node; if it is not set, sysfs has none. */
#include <dlfcn.h>
#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): glibc's names are reserved
int glob(const char *pattern, int flags, int (*on_error)(const char *, int), glob_t *found)
{
    __typeof__(&glob) next = (__typeof__(&glob))dlsym(RTLD_NEXT, "glob");
    const char *setting = getenv("GPU_FILES");
    char *words = strdup(setting ? setting : ""), *rest;
    bool matches = false;
    for (char *word = strtok_r(words, ",", &rest); word; word = strtok_r(nullptr, ",", &rest))
        matches |= strstr(pattern, word) != nullptr;
    free(words);

    const char *substitute = strstr(pattern, "renderD") ? "/dev/zero" : "/dev/null";
    return next(matches ? substitute : pattern, flags, on_error, found);
}

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): glibc's names are reserved
FILE *fopen(const char *path, const char *mode)
{
    char *vendor_id = getenv("GPU_VENDOR");
    bool is_vendor_file = vendor_id && !strcmp(path, "/sys/class/drm/zero/device/vendor");
    if (is_vendor_file) return fmemopen(vendor_id, strlen(vendor_id), "r");

    __typeof__(&fopen) next = (__typeof__(&fopen))dlsym(RTLD_NEXT, "fopen");
    return next(path, mode);
}
