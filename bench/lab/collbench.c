/* Times MPI collectives in a plain MPI program and checks every received value.
 *
 *   collbench REPS CASE...        CASE is NAME[+FORM...]:BYTES, such as allreduce+f64+i:65536
 *
 * BYTES is the whole vector for bcast, reduce and allreduce, and the mean block otherwise. The forms:
 *   +f64     doubles in place of 32-bit integers     +last    the last rank is the root
 *   +f32     floats                                  +gpu     both buffers in CUDA device memory
 *   +i       the non-blocking call, then MPI_Wait    +workN   with +i, N ms without any MPI call between the two
 *   +new     a size not used before, in every call   +dup     on a new copy of the world, made inside the timing
 *   +user    the sum is a user-defined operation     +zeros   in an allreduce, a rank's vector is 0 outside its piece
 *   +rowsN   at once on rows of N consecutive ranks  +columnsN  at once on the N columns of those rows
 *   +lateN   the middle rank enters N ms late, and the time runs from then; with +moving, another rank in each call
 *
 * neighbor_alltoallv runs on a 3-D grid without wrap-around.
 *
 * Each call sends new values that do not compress. All ranks start at an agreed instant, and a time runs from there
 * to the last exit, so they must share one machine's clock. Prints "NAME BYTES MEDIAN_US MEAN_US" per case; with
 * COLLBENCH_BLOCKS set, the line goes on with the bytes for every (sender, receiver) pair.
 */
#include <dlfcn.h>
#include <math.h>
#include <mpi.h>
#include <sched.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum { WARMUPS = 2, MAX_RANKS = 256, MAX_REPS = 2000, GRID_DIMENSIONS = 3 };

typedef struct {
    char name[32];
    bool doubles, floats, nonblocking, new_sizes, new_comm, on_gpu, zeros, moving;
    int root, work_ms, late_ms, width, sibling_index;
    MPI_Comm comm;
    MPI_Op op;
} test;

static int rank, size; /* in the current test's communicator */
static int world_rank, world_size;
static int scount[MAX_RANKS], sdispl[MAX_RANKS], rcount[MAX_RANKS], rdispl[MAX_RANKS];

static double now(void)
{
    struct timespec t;
    clock_gettime(CLOCK_MONOTONIC, &t);
    return t.tv_sec + 1e-9 * t.tv_nsec;
}

static uint32_t hash(uint32_t a, uint32_t b, uint32_t c)
{
    uint32_t x = a * 0x9E3779B1u + b * 0x85EBCA77u + c * 0xC2B2AE3Du + 1;
    x = (x ^ x >> 15) * 0x2C1B3C6Du;
    x = (x ^ x >> 12) * 0x297A2D39u;
    return x ^ x >> 15;
}

static bool is(const test *t, const char *name)
{
    return !strcmp(t->name, name);
}
static bool has(const test *t, const char *part)
{
    return strstr(t->name, part);
}
static bool is_personal(const test *t)
{
    return has(t, "alltoall") || has(t, "scatter");
} /* a block per receiver */

static int get_grid_distance(const test *t, int from, int to)
{
    int a[GRID_DIMENSIONS], b[GRID_DIMENSIONS];
    MPI_Cart_coords(t->comm, from, GRID_DIMENSIONS, a);
    MPI_Cart_coords(t->comm, to, GRID_DIMENSIONS, b);
    return abs(a[0] - b[0]) + abs(a[1] - b[1]) + abs(a[2] - b[2]);
}

/* Elements that `from` sends to `to`, for a mean block of n. */
static int block(const test *t, int from, int to, int n)
{
    if (is(t, "alltoallv-skew")) /* a few large pairs among many small ones */
        return hash(from, to, 1) % 8 ? n / 4 : n * 25 / 4;
    if (is(t, "alltoallv-hot")) /* two ranks receive most of the data */
        return to % (size > 1 ? size / 2 : 1) == 1 ? n * size / 4 : n / 2;
    if (is(t, "alltoallv-sparse")) return hash(from, to, 2) % 4 ? 0 : n * 4;
    if (has(t, "neighbor")) return get_grid_distance(t, from, to) == 1 ? n : 0;
    if (is(t, "allgatherv")) /* one rank holds half of the data */
        return from == 1 ? n * size / 2 : n / 2;
    if (is(t, "gather") || is(t, "gatherv")) return to == t->root ? n : 0;
    if (has(t, "scatter") && !has(t, "reduce")) return from == t->root ? n : 0;
    if (is(t, "bcast")) return from == t->root ? n : 0;
    return is(t, "barrier") ? 0 : n;
}

#define CALL(Blocking, Started, ...) (request ? Started(__VA_ARGS__, comm, request) : Blocking(__VA_ARGS__, comm))

static void start_neighbor_exchange(void *send, void *recv, MPI_Datatype e, MPI_Comm comm, MPI_Request *request)
{
    static int counts[2 * GRID_DIMENSIONS], offsets[2 * GRID_DIMENSIONS]; /* the same for sending and receiving */
    for (int i = 0; i < 2 * GRID_DIMENSIONS; i++) {
        int peers[2];
        MPI_Cart_shift(comm, i / 2, 1, &peers[0], &peers[1]);
        counts[i] = peers[i % 2] == MPI_PROC_NULL ? 0 : scount[peers[i % 2]];
        offsets[i] = counts[i] ? sdispl[peers[i % 2]] : 0;
    }
    CALL(MPI_Neighbor_alltoallv, MPI_Ineighbor_alltoallv, send, counts, offsets, e, recv, counts, offsets, e);
}

static void start(const test *t, void *send, void *recv, int n, MPI_Comm comm, MPI_Request *request)
{
    MPI_Datatype e = t->doubles ? MPI_DOUBLE : t->floats ? MPI_FLOAT : MPI_UINT32_T;
    static MPI_Datatype types[MAX_RANKS];
    static int offsets[MAX_RANKS];
    for (int peer = 0; is(t, "alltoallw") && peer < size; peer++) types[peer] = e, offsets[peer] = peer * n * t->width;
    int root = t->root;
    if (is(t, "neighbor_alltoallv"))
        start_neighbor_exchange(send, recv, e, comm, request);
    else if (has(t, "alltoallv"))
        CALL(MPI_Alltoallv, MPI_Ialltoallv, send, scount, sdispl, e, recv, rcount, rdispl, e);
    else if (is(t, "alltoallw"))
        CALL(MPI_Alltoallw, MPI_Ialltoallw, send, scount, offsets, types, recv, rcount, offsets, types);
    else if (is(t, "alltoall"))
        CALL(MPI_Alltoall, MPI_Ialltoall, send, n, e, recv, n, e);
    else if (is(t, "allgatherv"))
        CALL(MPI_Allgatherv, MPI_Iallgatherv, send, scount[0], e, recv, rcount, rdispl, e);
    else if (is(t, "allgather"))
        CALL(MPI_Allgather, MPI_Iallgather, send, n, e, recv, n, e);
    else if (is(t, "allreduce"))
        CALL(MPI_Allreduce, MPI_Iallreduce, send, recv, n, e, t->op);
    else if (is(t, "scan"))
        CALL(MPI_Scan, MPI_Iscan, send, recv, n, e, t->op);
    else if (is(t, "exscan"))
        CALL(MPI_Exscan, MPI_Iexscan, send, recv, n, e, t->op);
    else if (is(t, "reduce_scatter"))
        CALL(MPI_Reduce_scatter_block, MPI_Ireduce_scatter_block, send, recv, n, e, t->op);
    else if (is(t, "reduce"))
        CALL(MPI_Reduce, MPI_Ireduce, send, recv, n, e, t->op, root);
    else if (is(t, "bcast"))
        CALL(MPI_Bcast, MPI_Ibcast, rank == root ? send : recv, n, e, root);
    else if (is(t, "gather"))
        CALL(MPI_Gather, MPI_Igather, send, n, e, recv, n, e, root);
    else if (is(t, "gatherv"))
        CALL(MPI_Gatherv, MPI_Igatherv, send, n, e, recv, rcount, rdispl, e, root);
    else if (is(t, "scatter"))
        CALL(MPI_Scatter, MPI_Iscatter, send, n, e, recv, n, e, root);
    else if (is(t, "scatterv"))
        CALL(MPI_Scatterv, MPI_Iscatterv, send, scount, sdispl, e, recv, n, e, root);
    else if (is(t, "barrier"))
        request ? MPI_Ibarrier(comm, request) : MPI_Barrier(comm);
    else
        MPI_Abort(comm, 2);
}

static void call(const test *t, void *send, void *recv, int n)
{
    MPI_Comm comm = t->comm;
    MPI_Request request;
    if (t->new_comm) MPI_Comm_dup(t->comm, &comm);
    start(t, send, recv, n, comm, t->nonblocking ? &request : NULL);
    if (t->work_ms) usleep(1000 * t->work_ms);
    if (t->nonblocking) MPI_Wait(&request, MPI_STATUS_IGNORE);
    if (t->new_comm) MPI_Comm_free(&comm);
}

/* An element is its block's key combined with noise that depends on its place, so that a sum is quick to check. */
static uint32_t key(const test *t, int from, int to, int rep)
{
    return hash(from + t->sibling_index * size, is_personal(t) ? to : 0, rep);
}

static double real_noise(int i, int rep)
{
    return ((int32_t)hash(i, rep, 3) + hash(i, rep, 4) * 0x1p-32) * 0x1p-31;
}
static double real_key(uint32_t key)
{
    return 1 + key * 0x1p-32;
}

static void fill(const test *t, void *data, int first, int count, uint32_t key, int rep)
{
    if (t->doubles)
        for (int i = 0; i < count; i++) ((double *)data)[first + i] = real_key(key) * real_noise(i, rep);
    else if (t->floats)
        for (int i = 0; i < count; i++) ((float *)data)[first + i] = (float)(real_key(key) * real_noise(i, rep));
    else
        for (int i = 0; i < count; i++) ((uint32_t *)data)[first + i] = key + hash(i, rep, 3);
}

/* Whether the elements are the sum of the blocks from the ranks `from` to `until` - 1. */
static bool holds(const test *t, const void *data, int first, int count, int from, int until, int rep)
{
    uint32_t keys = 0, terms = until - from, wrong = 0;
    double real_keys = 0, slack = terms * (t->floats ? 0x1p-21 : 0x1p-50);
    for (; from < until; from++) keys += key(t, from, rank, rep), real_keys += real_key(key(t, from, rank, rep));
    for (int i = 0; (t->doubles || t->floats) && i < count; i++) {
        double expected = real_keys * real_noise(i, rep);
        double got = t->floats ? ((const float *)data)[first + i] : ((const double *)data)[first + i];
        wrong += !(fabs(got - expected) <= slack * fabs(expected));
    }
    for (int i = 0; !t->doubles && !t->floats && i < count; i++)
        wrong += ((const uint32_t *)data)[first + i] != keys + terms * hash(i, rep, 3);
    return !wrong;
}

static bool correct(const test *t, const void *recv, int n, int rep)
{
    if (is(t, "reduce") && rank != t->root) return true;
    if (has(t, "scan")) return (is(t, "exscan") && !rank) || holds(t, recv, 0, n, 0, rank + is(t, "scan"), rep);
    if (has(t, "reduce") && !t->zeros) return holds(t, recv, 0, n, 0, size, rep);
    if (is(t, "bcast") && rank == t->root) return true;
    for (int from = 0; from < size; from++)
        if (!holds(t, recv, rdispl[from], rcount[from], from, from + 1, rep)) return false;
    return true;
}

static void wait_until(double instant)
{
    static long cores;
    if (!cores) cores = sysconf(_SC_NPROCESSORS_ONLN);
    while (now() < instant)
        if (world_size > cores) sched_yield();
}

/* Waits for an instant that all ranks know and, most likely, all have reached. The margin adapts to the machine. */
static double wait_for_start(void)
{
    static double margin = 5e-6, duration = INFINITY, min_duration = INFINITY; /* of the allreduce below */
    static bool was_late;
    double agreed[3] = {now(), was_late, duration};
    PMPI_Allreduce(MPI_IN_PLACE, agreed, 3, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
    duration = now() - agreed[0];
    min_duration = fmin(min_duration, agreed[2]);
    margin = agreed[1] ? fmin(3 * margin, 0.02 + 1.5 * min_duration) : fmax(0.97 * margin, 5e-6);
    was_late = duration > margin;
    wait_until(agreed[0] + margin);
    return agreed[0] + margin;
}

static void lay_out(const test *t, int n, size_t *sent, size_t *received)
{
    *sent = *received = 0;
    for (int peer = 0; peer < size; peer++) {
        scount[peer] = block(t, rank, peer, n), sdispl[peer] = is_personal(t) ? (int)*sent : 0;
        rcount[peer] = block(t, peer, rank, n), rdispl[peer] = (int)*received;
        *sent += scount[peer], *received += rcount[peer];
    }
    for (int peer = 0; t->zeros && peer < size; peer++) {
        rdispl[peer] = sdispl[peer] = (long)n * peer / size;
        rcount[peer] = (long)n * (peer + 1) / size - rdispl[peer];
        scount[peer] = peer == rank ? rcount[peer] : 0;
    }
}

/* The driver is loaded at run time, so the program builds without a CUDA toolkit. */
static void *cuda_library;

#define CUDA(function, parameters, ...) /* NOLINTNEXTLINE(bugprone-macro-parentheses) */                               \
    check_cuda(#function, ((int(*) parameters)dlsym(cuda_library, #function))(__VA_ARGS__))

static void check_cuda(const char *function, int code)
{
    if (!code) return;
    fprintf(stderr, "collbench: %s failed with code %d on rank %d\n", function, code, world_rank);
    MPI_Abort(MPI_COMM_WORLD, 2);
}

/* Consecutive ranks use different GPUs. */
static void start_gpu(void)
{
    cuda_library = dlopen("libcuda.so.1", RTLD_NOW);
    check_cuda("dlopen of libcuda.so.1", !cuda_library);

    int device_count = 0, device = 0;
    void *context = NULL;
    CUDA(cuInit, (unsigned), 0);
    CUDA(cuDeviceGetCount, (int *), &device_count);
    CUDA(cuDeviceGet, (int *, int), &device, device_count ? world_rank % device_count : 0);
    CUDA(cuDevicePrimaryCtxRetain, (void **, int), &context, device);
    CUDA(cuCtxPushCurrent_v2, (void *), context);
}

/* These three keep the buffer of a call in step with `host`, which is that buffer unless the case is on the GPU. */
static void copy_buffer(void *destination, const void *source, size_t bytes)
{
    if (destination == source) return;
    CUDA(cuMemcpyAsync, (void *, const void *, size_t, void *), destination, source, bytes, NULL);
    CUDA(cuStreamSynchronize, (void *), NULL);
}

static void *allocate_buffer(const test *t, void *host, size_t bytes)
{
    void *buffer = host;
    if (t->on_gpu && !cuda_library) start_gpu();
    if (t->on_gpu) CUDA(cuMemAlloc_v2, (void **, size_t), &buffer, bytes);
    return buffer;
}

static void free_buffer(void *buffer, void *host)
{
    if (buffer != host) CUDA(cuMemFree_v2, (void *), buffer);
    free(host);
}

static int ascending(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static void time_case(const test *t, const char *label, long bytes, int reps)
{
    int mean_block = (int)(bytes / t->width), rounds = WARMUPS + reps;
    size_t sent, received;
    lay_out(t, mean_block + rounds, &sent, &received);
    if (!is_personal(t)) sent = scount[0] > scount[t->root] ? scount[0] : scount[t->root];
    if (has(t, "reduce") || is(t, "bcast")) received = 0;
    size_t send_bytes = (sent + mean_block + rounds) * t->width,
           recv_bytes = (received + mean_block + rounds) * t->width;
    void *send = calloc(send_bytes, 1), *recv = calloc(recv_bytes, 1);
    void *send_buffer = allocate_buffer(t, send, send_bytes), *recv_buffer = allocate_buffer(t, recv, recv_bytes);
    double times[WARMUPS + MAX_REPS], mean = 0;
    for (int rep = 0; rep < rounds; rep++) {
        int n = mean_block + (t->new_sizes ? rep : 0);
        lay_out(t, n, &sent, &received);
        if (t->zeros) memset(send, 0, (size_t)n * t->width);
        for (int to = 0; to < size; to++)
            if (scount[to]) {
                fill(t, send, sdispl[to], scount[to], key(t, rank, to, rep), rep);
                if (!is_personal(t)) break;
            }
        copy_buffer(send_buffer, send, send_bytes);
        double instant = wait_for_start() + 1e-3 * t->late_ms;
        if (rank == (size / 2 + t->moving * rep) % size) wait_until(instant);
        call(t, send_buffer, recv_buffer, n);
        times[rep] = 1e6 * (now() - instant);
        PMPI_Barrier(MPI_COMM_WORLD);
        copy_buffer(recv, recv_buffer, recv_bytes);
        if (!correct(t, recv, n, rep)) {
            fprintf(stderr, "WRONG RESULT: %s:%ld on rank %d\n", label, bytes, rank);
            MPI_Abort(MPI_COMM_WORLD, 1);
        }
    }
    PMPI_Allreduce(MPI_IN_PLACE, times, rounds, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
    for (int rep = WARMUPS; rep < rounds; rep++) mean += times[rep] / reps;
    qsort(times + WARMUPS, reps, sizeof *times, ascending);
    if (world_rank == 0) {
        printf("%s %ld %.3f %.3f", label, bytes, times[WARMUPS + reps / 2], mean);
        for (int pair = 0; getenv("COLLBENCH_BLOCKS") && pair < size * size; pair++)
            printf(" %ld", (long)t->width * block(t, pair / size, pair % size, mean_block));
        printf("\n");
        fflush(stdout);
    }
    free_buffer(send_buffer, send);
    free_buffer(recv_buffer, recv);
}

static void add_vectors(void *in, void *inout, int *count, MPI_Datatype *type)
{
    if (*type == MPI_DOUBLE)
        for (int i = 0; i < *count; i++) ((double *)inout)[i] += ((double *)in)[i];
    else if (*type == MPI_FLOAT)
        for (int i = 0; i < *count; i++) ((float *)inout)[i] += ((float *)in)[i];
    else
        for (int i = 0; i < *count; i++) ((uint32_t *)inout)[i] += ((uint32_t *)in)[i];
}

/* The number that follows the form's name in the label, or 0. */
static int get_form_number(const char *label, const char *form)
{
    return strstr(label, form) ? (int)strtol(strstr(label, form) + strlen(form), NULL, 10) : 0;
}

/* Sets t->comm and t->sibling_index, and the globals rank and size. */
static void create_communicator(test *t, int row_length, int column_count)
{
    t->comm = MPI_COMM_WORLD;
    if (row_length || column_count) {
        if (world_size % (row_length ? row_length : column_count)) MPI_Abort(MPI_COMM_WORLD, 2);
        t->sibling_index = row_length ? world_rank / row_length : world_rank % column_count;
        MPI_Comm_split(MPI_COMM_WORLD, t->sibling_index, world_rank, &t->comm);
    }
    MPI_Comm_rank(t->comm, &rank);
    MPI_Comm_size(t->comm, &size);
    if (!has(t, "neighbor")) return;
    int extents[GRID_DIMENSIONS] = {0}, periodic[GRID_DIMENSIONS] = {0};
    MPI_Dims_create(size, GRID_DIMENSIONS, extents);
    MPI_Cart_create(t->comm, GRID_DIMENSIONS, extents, periodic, false, &t->comm);
}

static test parse(const char *label)
{
    test t = {.doubles = strstr(label, "+f64"),
              .floats = strstr(label, "+f32"),
              .nonblocking = strstr(label, "+i"),
              .new_sizes = strstr(label, "+new"),
              .new_comm = strstr(label, "+dup"),
              .on_gpu = strstr(label, "+gpu"),
              .zeros = strstr(label, "+zeros"),
              .moving = strstr(label, "+moving"),
              .op = MPI_SUM,
              .work_ms = get_form_number(label, "+work"),
              .late_ms = get_form_number(label, "+late")};
    sscanf(label, "%31[^+]", t.name);
    if (strstr(label, "+user")) MPI_Op_create(add_vectors, true, &t.op);
    create_communicator(&t, get_form_number(label, "+rows"), get_form_number(label, "+columns"));
    t.root = strstr(label, "+last") ? size - 1 : 0;
    t.width = t.doubles ? 8 : 4;
    return t;
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &world_rank);
    MPI_Comm_size(MPI_COMM_WORLD, &world_size);
    int reps = argc > 2 ? (int)strtol(argv[1], NULL, 10) : 0;
    if (reps < 1 || reps > MAX_REPS || world_size < 2 || world_size > MAX_RANKS) MPI_Abort(MPI_COMM_WORLD, 2);
    for (int i = 0; i < 20; i++) wait_for_start();
    for (int i = 2; i < argc; i++) {
        char label[64], *end;
        int size_offset = 0;
        if (sscanf(argv[i], "%63[^:]:%n", label, &size_offset) != 1 || !size_offset) MPI_Abort(MPI_COMM_WORLD, 2);
        long bytes = strtol(argv[i] + size_offset, &end, 10);
        if (end == argv[i] + size_offset) MPI_Abort(MPI_COMM_WORLD, 2);
        test t = parse(label);
        time_case(&t, label, bytes, reps);
    }
    MPI_Finalize();
    return 0;
}
