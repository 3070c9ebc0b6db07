/* Counts the words of a text file with MapReduce.
 *
 *     mpiexec -n 8 ./word_count book.txt 3 | sort -rn | head
 *
 * The second argument is the number of replicas. */
#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <tutti/coded.h>

typedef struct {
    FILE *text;
    FILE *counts; /* this rank's lines of the result */
} job_files;

/* A batch is a byte range of the file, and owns the words that start in it. */
static tutti_status map_words(void *context, int batch, int batch_count, tutti_emitter *emitter, tutti_error *error)
{
    FILE *text = ((job_files *)context)->text;
    fseek(text, 0, SEEK_END);
    long bytes = ftell(text);
    long start = bytes * batch / batch_count;
    long end = bytes * (batch + 1) / batch_count;

    /* Skip the rest of a word that starts in the previous batch. */
    fseek(text, start ? start - 1 : 0, SEEK_SET);
    if (start) {
        int character = getc(text);
        while (character != EOF && !isspace(character)) character = getc(text);
    }

    while (fscanf(text, " ") != EOF && ftell(text) < end) {
        char *word;
        int length;
        if (fscanf(text, "%ms%n", &word, &length) != 1) break;
        tutti_emit(emitter, word, length, NULL, 0);
        free(word);
    }

    if (!ferror(text)) return TUTTI_OK;
    snprintf(error->message, sizeof error->message, "cannot read the text");
    return TUTTI_IO;
}

static tutti_status count_word(void *context, tutti_bytes word, const tutti_bytes *values, size_t count,
                               tutti_error *error)
{
    (void)values;
    (void)error;
    fprintf(((job_files *)context)->counts, "%zu %.*s\n", count, (int)word.bytes, (const char *)word.data);
    return TUTTI_OK;
}

/* Launchers mix the output of several ranks, so rank 0 prints for all. */
static void print_in_rank_order(const char *lines, int bytes, int rank, int rank_count)
{
    MPI_Request request;
    MPI_Isend(lines, bytes, MPI_CHAR, 0, 0, MPI_COMM_WORLD, &request);
    for (int sender = 0; rank == 0 && sender < rank_count; sender++) {
        MPI_Status message;
        MPI_Probe(sender, 0, MPI_COMM_WORLD, &message);
        MPI_Get_count(&message, MPI_CHAR, &bytes);
        char *received = malloc(bytes + 1);
        MPI_Recv(received, bytes, MPI_CHAR, sender, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        fwrite(received, 1, bytes, stdout);
        free(received);
    }
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

int main(int argc, char **argv)
{
    int rank, rank_count;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &rank_count);

    char *lines = NULL;
    size_t bytes = 0;
    job_files files = {argc > 1 ? fopen(argv[1], "r") : NULL, open_memstream(&lines, &bytes)};
    if (!files.text || !files.counts) {
        perror(argc > 1 ? argv[1] : "usage: word_count FILE [REPLICAS]");
        MPI_Abort(MPI_COMM_WORLD, 1);
        exit(1);
    }

    tutti_mapreduce_job job = {.replicas = argc > 2 ? (int)strtol(argv[2], NULL, 10) : 1,
                               .context = &files,
                               .map = map_words,
                               .reduce = count_word};
    tutti_shuffle_report report = {0};
    tutti_error error;
    tutti_status status = tutti_start(&error);
    if (!status) status = tutti_mapreduce(MPI_COMM_WORLD, &job, &report, &error);
    fclose(files.text);
    fclose(files.counts);

    if (!status) print_in_rank_order(lines, (int)bytes, rank, rank_count);
    if (rank == 0 && status) fprintf(stderr, "%s\n", error.message);
    if (rank == 0 && !status) fprintf(stderr, "%zu of %zu bytes moved\n", report.wire_bytes, report.total_bytes);
    free(lines);
    MPI_Finalize();
    return status != TUTTI_OK;
}
