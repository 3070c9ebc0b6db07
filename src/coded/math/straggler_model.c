/* Closed forms for the delay of a product, and a discrete-event simulation of its workers. */
#include "coded/math/straggler_model.h"

#include "coded/math/scheme.h"

#include <math.h>
#include <stdlib.h>

/* Decoding a fountain code costs far more than simulating its workers, and the number of blocks that it needs does not
 * depend on the delays. So only this many trials decode, and the others reuse their block counts. */
constexpr int MAX_DECODED_TRIALS = 41;

static double get_finish_time(tutti_delay_model model, double delay, double load)
{
    return model.is_multiplicative ? load * (1 + delay) : delay + load;
}

double tutti_delay_predict_order_statistic(tutti_delay_model model, int worker_count, int required_count, double load)
{
    double harmonic_sum = 0;
    for (int busy_count = worker_count; busy_count > worker_count - required_count; busy_count--)
        harmonic_sum += 1.0 / busy_count;
    return get_finish_time(model, harmonic_sum / model.rate, load);
}

double tutti_delay_predict_replication(tutti_delay_model model, int group_count, int replica_count, double load)
{
    model.rate *= replica_count;
    return tutti_delay_predict_order_statistic(model, group_count, group_count, load);
}

/* Returns the mean work finished at `time`: the integral, over loads, of the probability that the load is finished. */
static double compute_mean_work(tutti_delay_model model, double storage, double time)
{
    constexpr int step_count = 1000;
    double sum = 0;
    for (int step = 0; step < step_count; step++) {
        double load = storage * (step + 0.5) / step_count;
        double max_delay = model.is_multiplicative ? time / load - 1 : time - load;
        sum -= expm1(-model.rate * fmax(0, max_delay));
    }
    return storage * sum / step_count;
}

double tutti_delay_predict_partial_work(tutti_delay_model model, double storage, double work)
{
    if (work >= storage) return NAN;

    double low = 0;
    double high = get_finish_time(model, 40 / model.rate, storage);
    for (int bisection = 0; bisection < 50; bisection++) {
        double middle = (low + high) / 2;
        if (compute_mean_work(model, storage, middle) < work)
            low = middle;
        else
            high = middle;
    }
    return high;
}

typedef struct {
    double finish_time; /* of `chunk`; infinity after the last chunk */
    double chunk_duration;
    int worker, chunk;
} worker_state;

/* Restores the min-heap order by `finish_time` from `parent` down. */
static void sift_down(worker_state *heap, int count, int parent)
{
    while (2 * parent + 1 < count) {
        int child = 2 * parent + 1;
        if (child + 1 < count && heap[child + 1].finish_time < heap[child].finish_time) child++;
        if (heap[parent].finish_time <= heap[child].finish_time) return;

        worker_state swapped = heap[parent];
        heap[parent] = heap[child];
        heap[child] = swapped;
        parent = child;
    }
}

typedef struct {
    tutti_decoder decoder;
    worker_state *heap;
    double load, now;
    int required_count; /* if positive, the trial ends after this many blocks, without decoding */
} trial_state;

static void start_workers(trial_state *trial, tutti_delay_model model, int seed)
{
    tutti_random random = {seed};
    random.state = tutti_random_next(&random);

    int worker_count = trial->decoder.code->worker_count;
    for (int worker = 0; worker < worker_count; worker++) {
        double delay = -log1p(-tutti_random_unit(&random)) / model.rate;
        double finish_time = get_finish_time(model, delay, trial->load);
        double start_time = get_finish_time(model, delay, 0);
        trial->heap[worker] = (worker_state){finish_time, finish_time - start_time, worker, 0};
    }
    for (int parent = worker_count / 2; parent >= 0; parent--) sift_down(trial->heap, worker_count, parent);
}

/* Adds the chunk of the earliest worker to the decoder, and schedules that worker's next chunk. */
static void finish_next_chunk(trial_state *trial)
{
    const tutti_code *code = trial->decoder.code;
    worker_state *earliest = &trial->heap[0];
    tutti_decoder_add(&trial->decoder, earliest->chunk * code->worker_count + earliest->worker, nullptr);

    earliest->chunk = tutti_decoder_find_next_chunk(&trial->decoder, earliest->worker, earliest->chunk + 1);
    if (earliest->chunk < code->chunk_count)
        earliest->finish_time += earliest->chunk_duration;
    else
        earliest->finish_time = INFINITY;
    sift_down(trial->heap, code->worker_count, 0);
}

/* Advances `trial->now` until the blocks suffice. The root computes one requested source at a time. */
static tutti_status run_trial(trial_state *trial)
{
    tutti_decoder *decoder = &trial->decoder;
    double root_finish_time = INFINITY;
    int root_source = 0;
    tutti_status status = TUTTI_INACCURATE;
    while (status == TUTTI_INACCURATE) {
        trial->now = fmin(root_finish_time, trial->heap[0].finish_time);
        if (!isfinite(trial->now)) break;

        if (root_finish_time <= trial->heap[0].finish_time) {
            tutti_decoder_add(decoder, root_source, nullptr);
            root_finish_time = INFINITY;
        } else {
            finish_next_chunk(trial);
        }

        if (!trial->required_count)
            status = tutti_decoder_solve(decoder);
        else if (tutti_decoder_get_block_count(decoder) >= trial->required_count)
            status = TUTTI_OK;

        if (decoder->requested_source >= 0 && !isfinite(root_finish_time)) {
            root_source = decoder->requested_source;
            root_finish_time = trial->now + trial->load;
        }
    }
    return status;
}

/* Returns the number of blocks that trial `index` needs, or zero if it must decode to find out. */
static int get_required_count(const tutti_code *code, int index, const int *block_counts)
{
    if (code->is_mds) return code->threshold;
    if (code->graph && index >= MAX_DECODED_TRIALS) return block_counts[index % MAX_DECODED_TRIALS];
    return 0;
}

static int compare_counts(const void *a, const void *b)
{
    return *(const int *)a - *(const int *)b;
}

tutti_status tutti_delay_simulate(tutti_delay_model model, const tutti_code *code, double load, int trial_count,
                                  tutti_delay_sample *sample)
{
    *sample = (tutti_delay_sample){};
    trial_state trial = {.heap = tutti_allocate(code->worker_count, sizeof *trial.heap), .load = load};
    if (!trial.heap) return TUTTI_NO_MEMORY;

    int block_counts[MAX_DECODED_TRIALS];
    tutti_status status = TUTTI_OK;
    for (int index = 0; !status && index < trial_count; index++) {
        trial.required_count = get_required_count(code, index, block_counts);
        status = tutti_decoder_init(&trial.decoder, code, 0, TUTTI_DEFAULT_TOLERANCE);
        if (!status) {
            start_workers(&trial, model, index);
            status = run_trial(&trial);
        }

        if (index < MAX_DECODED_TRIALS) block_counts[index] = tutti_decoder_get_block_count(&trial.decoder);
        sample->delay += trial.now / trial_count;
        tutti_decoder_free(&trial.decoder);
    }
    free(trial.heap);
    if (status) return status;

    int decoded_count = MIN(trial_count, MAX_DECODED_TRIALS);
    qsort(block_counts, decoded_count, sizeof *block_counts, compare_counts);
    int median = block_counts[decoded_count / 2];
    sample->overhead = (double)median / code->source_count - 1;
    return TUTTI_OK;
}
