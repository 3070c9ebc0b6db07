/* A mock of libcuda.so.1 for machines without a GPU. Device addresses fault on any CPU access, and are reused once they
 * are freed. Work in a stream completes late: only in a query, never in the first, and not before the time that a
 * PCIe link would take. Misuse that the real driver does not report aborts the process.
 *
 *   MOCK_CUDA_FAIL=FUNCTION       every call of that function fails
 *   MOCK_CUDA_TRACE=FILE          at exit, appends a line of counters to FILE
 *
 * A kernel is recognised by its name and its number of parameters. Its PTX runs only on a real GPU. */
#include "device/cuda.h"
#include "device/reference_fold.h"

#include <fcntl.h>
#include <pthread.h>
#include <search.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/queue.h>
#include <time.h>
#include <unistd.h>

constexpr double LATENCY_SECONDS = 4e-6;
constexpr double BYTES_PER_SECOND = 25e9;
constexpr uintptr_t FIRST_DEVICE_ADDRESS = (uintptr_t)1 << 38;
constexpr int INJECTED_ERROR = 999;

typedef enum { DEVICE, MANAGED, POOLED, PINNED } allocation_kind;

typedef struct {
    char *address;
    size_t bytes;
    char *storage; /* where the content is */
    allocation_kind kind;
    bool is_shared; /* `storage` is a mapped file */
} allocation;

typedef struct {
    char name[32];
    int source_count;
} kernel;

typedef struct work {
    STAILQ_ENTRY(work) link;
    double due_time;
    char *destination;
    const char *sources[MAX_REFERENCE_SOURCES];
    size_t row_bytes, row_count, pitch;
    const kernel *function; /* nullptr for a copy */
} work;

typedef struct {
    STAILQ_HEAD(, work) pending;
    unsigned long long context_id;
    uint64_t submitted_count, completed_count;
    double idle_time;
} stream;

typedef struct {
    stream *owner;
    uint64_t submitted_count;
    bool was_queried;
} event;

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static _Atomic bool is_initialized;
static unsigned long long context_id = 1;
static char primary_context;
static thread_local int context_depth;
static void *allocations;
static stream legacy_stream = {.pending = STAILQ_HEAD_INITIALIZER(legacy_stream.pending)};
static size_t reserved_bytes, pinned_bytes, copy_count, launch_count;

static void require(bool condition, const char *message)
{
    if (condition) return;
    fprintf(stderr, "mock CUDA driver: %s\n", message);
    abort();
}

static bool is_failure_injected(const char *function)
{
    const char *setting = getenv("MOCK_CUDA_FAIL");
    return setting && *setting && !strncmp(function, setting, strlen(setting));
}

static void unlock(const int *)
{
    pthread_mutex_unlock(&mutex);
}

#define ENTER()                                                                                                        \
    if (!is_initialized) return TUTTI_CUDA_NOT_INITIALIZED;                                                            \
    [[gnu::cleanup(unlock), maybe_unused]] const int guard = pthread_mutex_lock(&mutex);                               \
    if (is_failure_injected(__func__)) return INJECTED_ERROR

#define ENTER_CONTEXT()                                                                                                \
    ENTER();                                                                                                           \
    if (!context_depth) return TUTTI_CUDA_INVALID_CONTEXT

[[gnu::destructor]] static void write_trace(void)
{
    const char *path = getenv("MOCK_CUDA_TRACE");
    FILE *file = path ? fopen(path, "a") : nullptr;
    if (!file) return;
    fprintf(file, "{\"initialized\": %d, \"pinned_bytes\": %zu, \"copies\": %zu, \"launches\": %zu}\n", is_initialized,
            pinned_bytes, copy_count, launch_count);
    fclose(file);
}

/* Contexts. There is one device, with its primary context. */

int cuInit(unsigned)
{
    is_initialized = true;
    return 0;
}

int cuGetErrorString(int code, const char **message)
{
    *message = code == TUTTI_CUDA_CONTEXT_IS_DESTROYED ? "context is destroyed" : "error of the mock driver";
    return 0;
}

int cuDeviceGetCount(int *count)
{
    *count = 1;
    return 0;
}

int cuDeviceGet(int *device, int ordinal)
{
    *device = ordinal;
    return ordinal ? TUTTI_CUDA_INVALID_VALUE : 0;
}

int cuDevicePrimaryCtxGetState(int, unsigned *flags, int *active)
{
    *flags = 0;
    *active = is_initialized;
    return 0;
}

int cuDevicePrimaryCtxRetain(void **context, int)
{
    ENTER();
    *context = &primary_context;
    return 0;
}

int cuDevicePrimaryCtxRelease_v2(int)
{
    return 0;
}

static void forget_allocation(void *node)
{
    allocation *forgotten = node;
    if (forgotten->kind == PINNED) pinned_bytes -= forgotten->bytes;
    free(forgotten);
}

int cuDevicePrimaryCtxReset_v2(int)
{
    ENTER();
    context_id++;
    tdestroy(allocations, forget_allocation);
    allocations = nullptr;
    legacy_stream = (stream){.pending = STAILQ_HEAD_INITIALIZER(legacy_stream.pending)};
    return 0;
}

int cuCtxGetCurrent(void **context)
{
    if (!is_initialized) return TUTTI_CUDA_NOT_INITIALIZED;
    *context = context_depth ? &primary_context : nullptr;
    return 0;
}

#ifndef MOCK_OLD_DRIVER
int cuCtxGetId(void *, unsigned long long *id)
{
    ENTER();
    *id = context_id;
    return 0;
}
#endif

int cuCtxPushCurrent_v2(void *context)
{
    require(context == &primary_context, "unknown context");
    context_depth++;
    return 0;
}

int cuCtxPopCurrent_v2(void **context)
{
    require(context_depth > 0, "no context to pop");
    context_depth--;
    *context = &primary_context;
    return 0;
}

/* Memory. */

static int compare_ranges(const void *left, const void *right)
{
    const allocation *a = left;
    const allocation *b = right;
    if ((uintptr_t)a->address + a->bytes <= (uintptr_t)b->address) return -1;
    return (uintptr_t)b->address + b->bytes <= (uintptr_t)a->address;
}

static allocation *find_allocation(const void *address)
{
    allocation **node = tfind(&(allocation){.address = (char *)address, .bytes = 1}, &allocations, compare_ranges);
    return node ? *node : nullptr;
}

static void add_allocation(allocation value)
{
    allocation *added = malloc(sizeof *added);
    *added = value;
    require(*(allocation **)tsearch(added, &allocations, compare_ranges) == added, "allocations overlap");
}

/* The hint makes the addresses the same in each run, as long as nothing is freed. */
static char *reserve_addresses(size_t bytes)
{
    char *hint = (char *)FIRST_DEVICE_ADDRESS + reserved_bytes;
    reserved_bytes += bytes;
    char *address = mmap(hint, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    require(address != MAP_FAILED, "out of address space");
    return address;
}

static int allocate(void **address, size_t bytes, allocation_kind kind)
{
    *address = reserve_addresses(bytes);
    add_allocation((allocation){.address = *address, .bytes = bytes, .storage = malloc(bytes), .kind = kind});
    return 0;
}

int cuMemAlloc_v2(void **address, size_t bytes)
{
    ENTER_CONTEXT();
    return allocate(address, bytes, DEVICE);
}

int cuMemAllocManaged(void **address, size_t bytes, unsigned)
{
    ENTER_CONTEXT();
    return allocate(address, bytes, MANAGED);
}

int cuMemAllocAsync(void **address, size_t bytes, void *)
{
    ENTER_CONTEXT();
    return allocate(address, bytes, POOLED);
}

static int pin(void *address, size_t bytes)
{
    add_allocation((allocation){.address = address, .bytes = bytes, .storage = address, .kind = PINNED});
    pinned_bytes += bytes;
    return 0;
}

int cuMemHostRegister_v2(void *address, size_t bytes, unsigned)
{
    ENTER_CONTEXT();
    return pin(address, bytes);
}

int cuMemAllocHost_v2(void **address, size_t bytes)
{
    ENTER_CONTEXT();
    *address = malloc(bytes);
    return pin(*address, bytes);
}

int cuMemFree_v2(void *address)
{
    ENTER_CONTEXT();
    allocation *freed = find_allocation(address);
    require(freed && freed->address == address && !freed->is_shared, "invalid free");
    tdelete(freed, &allocations, compare_ranges);
    if (freed->kind != PINNED) {
        munmap(address, freed->bytes);
        reserved_bytes -= freed->bytes;
    }
    free(freed->storage);
    forget_allocation(freed);
    return 0;
}

int cuMemFreeHost(void *address)
{
    return cuMemFree_v2(address);
}

int cuPointerGetAttributes(unsigned count, const int *attributes, void **values, const void *address)
{
    ENTER();
    const allocation *found = find_allocation(address);
    for (unsigned i = 0; i < count; i++) {
        if (attributes[i] == TUTTI_CUDA_ATTRIBUTE_CONTEXT)
            *(void **)values[i] = found && found->kind != POOLED ? &primary_context : nullptr;
        else if (attributes[i] == TUTTI_CUDA_ATTRIBUTE_MEMORY_TYPE && found)
            *(int *)values[i] = found->kind == PINNED ? TUTTI_CUDA_MEMORY_HOST : TUTTI_CUDA_MEMORY_DEVICE;
        else
            *(int *)values[i] = attributes[i] == TUTTI_CUDA_ATTRIBUTE_IS_MANAGED && found && found->kind == MANAGED;
    }
    return 0;
}

static char *translate(const void *address, size_t bytes)
{
    const allocation *found = find_allocation(address);
    if (!found) return (char *)address;
    size_t offset = (const char *)address - found->address;
    require(offset + bytes <= found->bytes, "access beyond an allocation");
    return found->storage + offset;
}

/* IPC. */

typedef struct {
    int process, descriptor;
    size_t bytes;
} ipc_handle;

static char *map_file(int descriptor, size_t bytes)
{
    char *storage = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0);
    require(storage != MAP_FAILED, "cannot map an exported allocation");
    return storage;
}

/* The content so far is lost. */
int cuIpcGetMemHandle(tutti_cuda_ipc_handle *handle, void *address)
{
    ENTER_CONTEXT();
    allocation *exported = find_allocation(address);
    require(exported && exported->address == address && exported->kind == DEVICE, "invalid export");
    ipc_handle fields = {getpid(), memfd_create("mock-cuda", MFD_CLOEXEC), exported->bytes};
    require(!ftruncate(fields.descriptor, (off_t)fields.bytes), "cannot create a shared file");

    free(exported->storage);
    exported->storage = map_file(fields.descriptor, fields.bytes);
    exported->is_shared = true;
    *handle = (tutti_cuda_ipc_handle){};
    memcpy(handle, &fields, sizeof fields);
    return 0;
}

int cuIpcOpenMemHandle_v2(void **address, tutti_cuda_ipc_handle handle, unsigned)
{
    ENTER_CONTEXT();
    ipc_handle fields;
    memcpy(&fields, &handle, sizeof fields);
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/fd/%d", fields.process, fields.descriptor);
    int descriptor = fields.process == getpid() ? -1 : open(path, O_RDWR | O_CLOEXEC);
    if (descriptor < 0) return TUTTI_CUDA_INVALID_VALUE;

    *address = reserve_addresses(fields.bytes);
    add_allocation((allocation){*address, fields.bytes, map_file(descriptor, fields.bytes), DEVICE, true});
    close(descriptor);
    return 0;
}

/* Streams and events. */

static double get_time(void)
{
    struct timespec time;
    timespec_get(&time, TIME_UTC);
    return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

static stream *find_stream(void *handle)
{
    if (!handle || handle == TUTTI_CUDA_LEGACY_STREAM || handle == &legacy_stream) return &legacy_stream;
    require(((stream *)handle)->context_id == context_id, "stream of a destroyed context");
    return handle;
}

static void execute(const work *item)
{
    if (item->function) {
        const char *sources[MAX_REFERENCE_SOURCES];
        for (int i = 0; i < item->function->source_count; i++)
            sources[i] = translate(item->sources[i], item->row_bytes);
        compute_reference_fold(item->function->name, translate(item->destination, item->row_bytes), sources,
                               item->function->source_count, item->row_bytes);
    }
    if (!item->row_count) return;

    size_t extent = (item->row_count - 1) * item->pitch + item->row_bytes;
    char *destination = translate(item->destination, extent);
    const char *source = translate(item->sources[0], extent);
    for (size_t row = 0; row < item->row_count; row++)
        memmove(destination + row * item->pitch, source + row * item->pitch, item->row_bytes);
}

static void complete_work(stream *queue, uint64_t until_count, bool waits)
{
    while (queue->completed_count < until_count) {
        work *item = STAILQ_FIRST(&queue->pending);
        if (!waits && get_time() < item->due_time) return;
        execute(item);
        STAILQ_REMOVE_HEAD(&queue->pending, link);
        free(item);
        queue->completed_count++;
    }
}

static int submit(void *handle, work value)
{
    stream *queue = find_stream(handle);
    double seconds = (double)(value.row_bytes * value.row_count) / BYTES_PER_SECOND;
    double start_time = get_time() + LATENCY_SECONDS;
    queue->idle_time = (start_time > queue->idle_time ? start_time : queue->idle_time) + seconds;
    value.due_time = queue->idle_time;

    work *item = malloc(sizeof *item);
    *item = value;
    STAILQ_INSERT_TAIL(&queue->pending, item, link);
    queue->submitted_count++;
    return 0;
}

/* A copy with pageable memory is synchronous. Every other upload reads its source at once, to expose early ones. */
static int submit_copy(void *handle, work copy)
{
    stream *queue = find_stream(handle);
    const allocation *source = find_allocation(copy.sources[0]);
    bool is_pageable = !source || !find_allocation(copy.destination);
    bool is_early = copy_count++ % 2 && source && source->kind == PINNED && queue != &legacy_stream &&
                    STAILQ_EMPTY(&queue->pending);
    if (is_early) {
        execute(&copy);
        copy.row_count = 0;
    }
    submit(handle, copy);
    if (is_pageable) complete_work(queue, queue->submitted_count, true);
    return 0;
}

int cuMemcpyAsync(void *destination, const void *source, size_t bytes, void *handle)
{
    ENTER_CONTEXT();
    return submit_copy(handle,
                       (work){.destination = destination, .sources = {source}, .row_bytes = bytes, .row_count = 1});
}

int cuMemcpy2DAsync_v2(const tutti_cuda_copy_2d *copy, void *handle)
{
    ENTER_CONTEXT();
    require(copy->source.pitch == copy->destination.pitch, "the mock needs equal pitches");
    if (copy->source.pitch < copy->row_bytes || copy->source.pitch > INT32_MAX) return TUTTI_CUDA_INVALID_VALUE;
    return submit_copy(handle, (work){.destination = (char *)copy->destination.address,
                                      .sources = {copy->source.address},
                                      .row_bytes = copy->row_bytes,
                                      .row_count = copy->row_count,
                                      .pitch = copy->source.pitch});
}

int cuStreamCreate(void **handle, unsigned flags)
{
    ENTER_CONTEXT();
    require(flags == TUTTI_CUDA_STREAM_NON_BLOCKING, "the mock has only non-blocking streams");
    stream *created = malloc(sizeof *created);
    *created = (stream){.pending = STAILQ_HEAD_INITIALIZER(created->pending), .context_id = context_id};
    *handle = created;
    return 0;
}

int cuStreamQuery(void *handle)
{
    ENTER_CONTEXT();
    return STAILQ_EMPTY(&find_stream(handle)->pending) ? 0 : TUTTI_CUDA_NOT_READY;
}

int cuStreamSynchronize(void *handle)
{
    ENTER_CONTEXT();
    stream *queue = find_stream(handle);
    complete_work(queue, queue->submitted_count, true);
    return 0;
}

int cuEventCreate(void **handle, unsigned)
{
    ENTER_CONTEXT();
    *handle = calloc(1, sizeof(event));
    return 0;
}

int cuEventRecord(void *handle, void *stream_handle)
{
    ENTER_CONTEXT();
    stream *queue = find_stream(stream_handle);
    *(event *)handle = (event){.owner = queue, .submitted_count = queue->submitted_count};
    return 0;
}

int cuEventQuery(void *handle)
{
    ENTER();
    event *queried = handle;
    stream *queue = find_stream(queried->owner);
    if (queried->was_queried) complete_work(queue, queried->submitted_count, false);
    queried->was_queried = true;
    return queue->completed_count >= queried->submitted_count ? 0 : TUTTI_CUDA_NOT_READY;
}

/* Kernels. */

int cuModuleLoadData(void **module, const void *image)
{
    ENTER_CONTEXT();
    kernel *loaded = calloc(1, sizeof *loaded);
    *module = loaded;
    const char *entry = strstr(image, ".entry ");
    require(entry && sscanf(entry, ".entry %31[^(]", loaded->name) == 1, "no kernel in the module");
    for (const char *next = entry; (next = strstr(next + 1, ".u64 source"));) loaded->source_count++;
    return 0;
}

int cuModuleGetFunction(void **function, void *module, const char *name)
{
    *function = module;
    return strcmp(((kernel *)module)->name, name) ? TUTTI_CUDA_INVALID_VALUE : 0;
}

int cuLaunchKernel(void *function, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, void *handle,
                   void **parameters, void **)
{
    ENTER_CONTEXT();
    work launch = {.function = function, .destination = *(char **)parameters[0], .row_bytes = *(size_t *)parameters[1]};
    for (int i = 0; i < launch.function->source_count; i++) launch.sources[i] = *(char **)parameters[2 + i];
    launch_count++;
    return submit(handle, launch);
}
