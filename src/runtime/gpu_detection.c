/* Looking for GPU drivers, and reading the native MPI's configuration. */
#include "runtime/gpu_detection.h"

#include "device/driver.h"
#include "transport/quirks.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <glob.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* A laptop has a GPU for its screen, but no program can allocate memory on it without the vendor's runtime.
 * A program may bring ROCm or oneAPI along, so their usual directories count as well as the loader's path. */
static const struct {
    const char *devices, *runtime, *directories;
} vendors[TUTTI_FALLBACK_COUNT] = {
    [TUTTI_FALLBACK_OLD_CUDA] = {"/dev/{nvidia[0-9]*,dxg}", "libcuda.so.1", nullptr},
    [TUTTI_FALLBACK_ROCM] = {"/dev/{kfd,dxg}", "libhsa-runtime64.so.1", "/opt/rocm*/lib*/libhsa-runtime64.so*"},
    [TUTTI_FALLBACK_LEVEL_ZERO] = {"/dev/{dri/renderD*,dxg}", "libze_loader.so.1",
                                   "/opt/intel/oneapi/compiler/*/lib/libur_adapter_level_zero.so*"},
};

/* The drivers of all vendors create render nodes, and oneAPI is also installed on machines without an Intel GPU.
 * A path whose vendor is unknown is not excluded. */
static bool is_non_intel_render_node(const char *path)
{
    char vendor_path[PATH_MAX];
    snprintf(vendor_path, sizeof vendor_path, "/sys/class/drm%s/device/vendor", strrchr(path, '/'));
    FILE *file = fopen(vendor_path, "re");
    if (!file) return false;

    char vendor_id[sizeof "0x8086"];
    bool is_non_intel = fgets(vendor_id, sizeof vendor_id, file) && strcmp(vendor_id, "0x8086") != 0;
    fclose(file);
    return is_non_intel;
}

static bool can_open(const char *pattern, int mode)
{
    glob_t found;
    bool opens = false;
    if (!pattern || glob(pattern, GLOB_BRACE, NULL, &found)) return false;
    for (size_t i = 0; !opens && i < found.gl_pathc; i++) {
        if (is_non_intel_render_node(found.gl_pathv[i])) continue;
        int file = open(found.gl_pathv[i], mode | O_CLOEXEC);
        opens = file >= 0;
        if (opens) close(file);
    }
    globfree(&found);
    return opens;
}

/* Loading a runtime starts nothing, and it is not unloaded because not all of them survive that. */
static bool is_usable(tutti_gpu_fallback vendor)
{
    if (!can_open(vendors[vendor].devices, O_RDWR)) return false;
    return can_open(vendors[vendor].directories, O_RDONLY) || dlopen(vendors[vendor].runtime, RTLD_LAZY | RTLD_LOCAL);
}

static tutti_gpu_fallback find_fallback(tutti_driver_status driver)
{
    if (driver == TUTTI_DRIVER_TOO_OLD && is_usable(TUTTI_FALLBACK_OLD_CUDA)) return TUTTI_FALLBACK_OLD_CUDA;
    if (is_usable(TUTTI_FALLBACK_ROCM)) return TUTTI_FALLBACK_ROCM;
    return is_usable(TUTTI_FALLBACK_LEVEL_ZERO) ? TUTTI_FALLBACK_LEVEL_ZERO : TUTTI_FALLBACK_NONE;
}

/* A wrong "no" costs only time, since staging works with any MPI. */
static bool is_native_cuda_aware(void)
{
    constexpr int MPICH_GPU_SUPPORT_CUDA = 0;
    int (*query_cuda)(void) = (int (*)(void))dlsym(RTLD_DEFAULT, "MPIX_Query_cuda_support");
    int (*query_gpu)(int, int *) = (int (*)(int, int *))dlsym(RTLD_DEFAULT, "MPIX_GPU_query_support");
    int is_supported = query_cuda && query_cuda();
    if (!is_supported && query_gpu) query_gpu(MPICH_GPU_SUPPORT_CUDA, &is_supported);
    return is_supported;
}

/* An integer MCA parameter, whether it was set in a file, on the command line or in the environment. Zero if its
 * component is not loaded. */
static int read_parameter(const char *component, const char *name)
{
    typedef int finder(const char *project, const char *framework, const char *component, const char *name);
    typedef int getter(int index, const int **value, void *source, const char **source_file);
    finder *find = (finder *)dlsym(RTLD_DEFAULT, "mca_base_var_find");
    getter *get = (getter *)dlsym(RTLD_DEFAULT, "mca_base_var_get_value");
    int index = find && get ? find("ompi", "coll", component, name) : -1;
    const int *value = nullptr;
    return index >= 0 && !get(index, &value, nullptr, nullptr) ? *value : 0;
}

/* NCCL and SHARP are reached through these two components. */
static bool offloads_in_open_mpi(void)
{
    constexpr int TUNED_PRIORITY = 30;
    static const char *const components[] = {"ucc", "hcoll"};
    for (int i = 0; i < TUTTI_COUNT(components); i++)
        if (read_parameter(components[i], "enable") && read_parameter(components[i], "priority") > TUNED_PRIORITY)
            return true;
    return false;
}

/* Intel MPI also accepts "enable" and the name of the library. */
static bool is_switched_on(const char *variable)
{
    const char *value = getenv(variable);
    if (!value) return false;
    return strtol(value, nullptr, 10) > 0 || tutti_setting_is_true(value) || !strcmp(value, "enable") ||
           !strcmp(value, "hcoll");
}

static bool offloads_in_mpich(void)
{
    static const char *const switches[] = {"MPIR_CVAR_CH4_UCC_ENABLE", "MPIR_CVAR_CH4_UCX_ENABLE_UCC",
                                           "MPIR_CVAR_ENABLE_HCOLL",   "MPIR_CVAR_CH3_ENABLE_HCOLL",
                                           "MVP_ENABLE_HCOLL",         "MVP_ENABLE_SHARP",
                                           "MV2_ENABLE_SHARP",         "I_MPI_COLL_EXTERNAL"};
    for (int i = 0; i < TUTTI_COUNT(switches); i++)
        if (is_switched_on(switches[i])) return true;

    const char *algorithm = getenv("MPIR_CVAR_ALLREDUCE_INTRA_ALGORITHM");
    return algorithm && !strcmp(algorithm, "ccl");
}

static bool offloads_reductions(void)
{
    return tutti_quirks_get()->is_open_mpi ? offloads_in_open_mpi() : offloads_in_mpich();
}

tutti_gpu_support tutti_gpu_detect_support(MPI_Comm comm, const tutti_settings *settings)
{
    int mode = settings->device_memory;
    bool detects = mode == TUTTI_DEVICES_DETECT || mode == TUTTI_DEVICES_IPC;
    tutti_driver_status driver = detects ? tutti_driver_load() : TUTTI_DRIVER_ABSENT;
    bool has_driver = driver == TUTTI_DRIVER_LOADED;
    tutti_gpu_fallback fallback = detects ? find_fallback(driver) : TUTTI_FALLBACK_NONE;
    if (mode == TUTTI_DEVICES_YES) fallback = TUTTI_FALLBACK_REQUESTED;

    enum { FALLBACK, LACKS_DRIVER, OFFLOADS };
    int maxima[] = {[FALLBACK] = fallback, [LACKS_DRIVER] = !has_driver, [OFFLOADS] = offloads_reductions()};
    PMPI_Allreduce(MPI_IN_PLACE, maxima, TUTTI_COUNT(maxima), MPI_INT, MPI_MAX, comm);
    return (tutti_gpu_support){.fallback = maxima[FALLBACK],
                               .offloads_reductions = maxima[OFFLOADS],
                               .may_use_ipc = !maxima[LACKS_DRIVER] && mode == TUTTI_DEVICES_IPC,
                               .classifies = has_driver && !maxima[FALLBACK],
                               .is_native_aware = has_driver && is_native_cuda_aware()};
}
