/* Trains a network of three coded dense layers to read handwritten digits, while workers stall at random.
 *
 * The data are the 8 x 8 digits of E. Alpaydin and C. Kaynak (UCI Machine Learning Repository), which Debian ships in
 * python3-sklearn. Each line has 64 pixels from 0 to 16 and a label.
 *
 *     zcat /usr/lib/python3/dist-packages/sklearn/datasets/data/digits.csv.gz > digits.csv
 *     mpicc digits.c -ltutti_coded -lm -o digits
 *     mpiexec -n 13 ./digits digits.csv [polydot|none [EPOCHS [STALL_CHANCE [STALL_SECONDS]]]]
 *
 * At the start of each product, each worker sleeps for STALL_SECONDS with the chance STALL_CHANCE.
 */
#include <math.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <tutti/coded.h>
#include <unistd.h>

enum { PIXEL_COUNT = 64, CLASS_COUNT = 10, LAYER_COUNT = 3, MAX_WIDTH = 96, BATCH_SIZE = 32, MAX_SAMPLE_COUNT = 10000 };

static const int widths[LAYER_COUNT + 1] = {PIXEL_COUNT, MAX_WIDTH, 48, CLASS_COUNT};
static const double learning_rate = 0.15;

typedef struct {
    int rank;
    double probability, seconds;
} stall_model;

/* A batch has one column for each sample. Each layer's input ends in a row of ones, whose weights are the biases. */
typedef struct {
    tutti_layer *layers[LAYER_COUNT];
    double values[LAYER_COUNT + 1][MAX_WIDTH + 1][BATCH_SIZE], gradients[LAYER_COUNT + 1][MAX_WIDTH + 1][BATCH_SIZE];
    int samples[MAX_SAMPLE_COUNT][PIXEL_COUNT + 1], sample_count;
    tutti_error error;
} network;

/* Returns a number in [0, 1) that depends only on `key`, so that every run has the same weights and stalls. */
static double hash_to_unit(uint64_t key)
{
    for (int round = 0; round < 3; round++) key = (key ^ key >> 31) * 0x9E3779B97F4A7C15u + 1;
    return (double)(key >> 11) * 0x1p-53;
}

static double inject_stall(void *context, long product, int chunk, double share)
{
    const stall_model *model = context;
    (void)chunk;
    (void)share;
    if (hash_to_unit((uint64_t)product << 16 | model->rank) < model->probability)
        usleep((useconds_t)(1e6 * model->seconds));
    return 0;
}

/* Returns whether `line` has the pixels and a valid label. */
static bool parse_sample(char *line, int *sample)
{
    char *cursor = line;
    for (int i = 0; i < PIXEL_COUNT; i++) {
        sample[i] = (int)strtol(cursor, &cursor, 10);
        if (*cursor != ',') return false;
        cursor++;
    }

    sample[PIXEL_COUNT] = (int)strtol(cursor, NULL, 10);
    return sample[PIXEL_COUNT] >= 0 && sample[PIXEL_COUNT] < CLASS_COUNT;
}

static tutti_status read_samples(network *net, const char *path)
{
    FILE *file = fopen(path, "r");
    bool is_valid = file != NULL;
    char line[1024];
    while (is_valid && net->sample_count < MAX_SAMPLE_COUNT && fgets(line, sizeof line, file)) {
        is_valid = parse_sample(line, net->samples[net->sample_count]);
        net->sample_count++;
    }
    if (file) fclose(file);
    if (is_valid && net->sample_count >= 5 * BATCH_SIZE) return TUTTI_OK;

    snprintf(net->error.message, sizeof net->error.message,
             "%.200s is no file of %d or more lines with %d pixels and a digit", path, 5 * BATCH_SIZE, PIXEL_COUNT);
    return TUTTI_INVALID;
}

static tutti_status create_layers(network *net, tutti_team *team, const char *code, int worker_count)
{
    static double weights[MAX_WIDTH * (MAX_WIDTH + 1)];
    tutti_status status = TUTTI_OK;
    for (int layer = 0; !status && layer < LAYER_COUNT; layer++) {
        int output_count = widths[layer + 1];
        int input_count = widths[layer] + 1;
        for (int i = 0; i < output_count * input_count; i++)
            weights[i] = (2 * hash_to_unit(~(uint64_t)(i * LAYER_COUNT + layer)) - 1) * sqrt(3.0 / input_count);
        status = tutti_layer_create(team, &(tutti_matrix){TUTTI_REAL, output_count, input_count, weights},
                                    &(tutti_layer_options){.code = code, .stragglers = worker_count / 3},
                                    &net->layers[layer], &net->error);
    }
    return status;
}

static tutti_status run_forward(network *net, int first_sample)
{
    for (int i = 0; i < PIXEL_COUNT; i++)
        for (int j = 0; j < BATCH_SIZE; j++) net->values[0][i][j] = net->samples[first_sample + j][i] / 8.0 - 1;
    tutti_status status = TUTTI_OK;
    for (int layer = 0; !status && layer < LAYER_COUNT; layer++) {
        for (int j = 0; j < BATCH_SIZE; j++) net->values[layer][widths[layer]][j] = 1;
        status = tutti_layer_forward(net->layers[layer], *net->values[layer], *net->values[layer + 1], BATCH_SIZE,
                                     &net->error);
        for (int i = 0; layer + 1 < LAYER_COUNT && i < widths[layer + 1]; i++)
            for (int j = 0; j < BATCH_SIZE; j++) net->values[layer + 1][i][j] = tanh(net->values[layer + 1][i][j]);
    }
    return status;
}

/* Adds up the batch's cross-entropy and correct predictions, and leaves the gradient at the output. */
static void score_batch(network *net, int first_sample, double *loss, int *correct_count)
{
    for (int j = 0; j < BATCH_SIZE; j++) {
        int label = net->samples[first_sample + j][PIXEL_COUNT];
        int best = 0;
        for (int i = 0; i < CLASS_COUNT; i++)
            if (net->values[LAYER_COUNT][i][j] > net->values[LAYER_COUNT][best][j]) best = i;

        double odds[CLASS_COUNT];
        double sum = 0;
        for (int i = 0; i < CLASS_COUNT; i++) {
            odds[i] = exp(net->values[LAYER_COUNT][i][j] - net->values[LAYER_COUNT][best][j]);
            sum += odds[i];
        }

        for (int i = 0; i < CLASS_COUNT; i++)
            net->gradients[LAYER_COUNT][i][j] = (odds[i] / sum - (i == label)) / BATCH_SIZE;
        *loss -= log(odds[label] / sum);
        *correct_count += best == label;
    }
}

static tutti_status run_backward(network *net)
{
    for (int layer = LAYER_COUNT - 1; layer >= 0; layer--) {
        const double *output_gradient = *net->gradients[layer + 1];
        double (*inputs)[BATCH_SIZE] = net->values[layer];
        double (*input_gradient)[BATCH_SIZE] = net->gradients[layer];

        if (layer > 0) {
            tutti_status status =
                tutti_layer_backward(net->layers[layer], output_gradient, *input_gradient, BATCH_SIZE, &net->error);
            if (status) return status;

            /* The derivative of tanh. */
            for (int i = 0; i < widths[layer]; i++)
                for (int j = 0; j < BATCH_SIZE; j++) input_gradient[i][j] *= 1 - inputs[i][j] * inputs[i][j];
        }

        tutti_status status =
            tutti_layer_update(net->layers[layer], learning_rate, output_gradient, *inputs, BATCH_SIZE, &net->error);
        if (status) return status;
    }
    return TUTTI_OK;
}

/* The last fifth of the batches is held out. */
static tutti_status train_network(network *net, int epoch_count)
{
    int batch_count = net->sample_count / BATCH_SIZE;
    int training_count = (batch_count - batch_count / 5) * BATCH_SIZE;
    int test_count = batch_count * BATCH_SIZE - training_count;
    double start = MPI_Wtime();

    for (int epoch = 1; epoch <= epoch_count; epoch++) {
        double loss = 0;
        int correct_count = 0;
        for (int first_sample = 0; first_sample < training_count; first_sample += BATCH_SIZE) {
            tutti_status status = run_forward(net, first_sample);
            if (status) return status;
            score_batch(net, first_sample, &loss, &correct_count);
            status = run_backward(net);
            if (status) return status;
        }
        printf("epoch %d: loss %.16g\n", epoch, loss / training_count);
    }

    double loss = 0;
    int correct_count = 0;
    for (int first_sample = training_count; first_sample < training_count + test_count; first_sample += BATCH_SIZE) {
        tutti_status status = run_forward(net, first_sample);
        if (status) return status;
        score_batch(net, first_sample, &loss, &correct_count);
    }
    printf("held-out accuracy %.4f after %.3f s\n", (double)correct_count / test_count, MPI_Wtime() - start);
    return TUTTI_OK;
}

int main(int argc, char **argv)
{
    static network net;
    stall_model model = {.probability = argc > 4 ? strtod(argv[4], NULL) : 0,
                         .seconds = argc > 5 ? strtod(argv[5], NULL) : 0.02};
    int rank_count;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &model.rank);
    MPI_Comm_size(MPI_COMM_WORLD, &rank_count);

    tutti_team *team;
    tutti_status status = tutti_team_create(
        MPI_COMM_WORLD, &(tutti_team_options){.pace = inject_stall, .context = &model}, &team, &net.error);

    if (!status && model.rank != 0) tutti_team_serve(team);
    if (!status && model.rank == 0) {
        status = read_samples(&net, argc > 1 ? argv[1] : "digits.csv");
        if (!status) status = create_layers(&net, team, argc > 2 ? argv[2] : NULL, rank_count - 1);
        if (!status) status = train_network(&net, argc > 3 ? (int)strtol(argv[3], NULL, 10) : 10);
        for (int layer = 0; layer < LAYER_COUNT; layer++) tutti_layer_free(net.layers[layer]);
    }
    if (status && model.rank == 0) fprintf(stderr, "%s\n", net.error.message);

    tutti_team_free(team);
    tutti_end_if_lost(status ? EXIT_FAILURE : EXIT_SUCCESS);
    MPI_Finalize();
    return status ? EXIT_FAILURE : EXIT_SUCCESS;
}
