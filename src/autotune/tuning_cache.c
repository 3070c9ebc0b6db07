/* A cache file has one line for each record, the latest first: the key, the segment size and the winner. */
#include "autotune/tuning_cache.h"

#include "topology/file_cache.h"

#include <inttypes.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>

static tutti_tuning_records records;
static uint64_t loaded_file_key;

static tutti_tuning_results results;
static pthread_mutex_t results_lock = PTHREAD_MUTEX_INITIALIZER;

tutti_tuning_records *tutti_tuning_records_get(void)
{
    return &records;
}

static int compare_records(const void *left, const void *right)
{
    const tutti_tuning_record *a = left, *b = right;
    return (a->key > b->key) - (a->key < b->key);
}

const tutti_tuning_record *tutti_tuning_records_find(uint64_t key)
{
    tutti_tuning_record expected = {.key = key};
    return bsearch(&expected, records.items, records.count, sizeof expected, compare_records);
}

void tutti_tuning_cache_load(uint64_t file_key)
{
    loaded_file_key = file_key;
    char *text = tutti_file_cache_load("choices", file_key);
    for (char *rest = text; rest && records.count < TUTTI_MAX_TUNING_RECORDS;) {
        char *line = strsep(&rest, "\n");
        if (!*line) break;

        tutti_tuning_record *record = &records.items[records.count++];
        record->key = strtoull(line, &line, 16);
        record->segment_bytes = strtoull(line, &line, 10);
        snprintf(record->winner.text, sizeof record->winner.text, "%s", line + strspn(line, " "));
    }
    free(text);
    qsort(records.items, records.count, sizeof *records.items, compare_records);
}

static tutti_tuning_result *find_result(uint64_t key)
{
    for (size_t i = 0; i < results.count; i++)
        if (results.items[i].record.key == key) return &results.items[i];
    return nullptr;
}

static void store_result(const tutti_tuning_result *result)
{
    tutti_tuning_result *stored = find_result(result->record.key);
    if (stored) {
        *stored = *result;
        return;
    }

    if (results.count == TUTTI_MAX_TUNING_RECORDS) return;
    if (tutti_reserve(&results.items, &results.capacity, results.count + 1, sizeof *result))
        results.items[results.count++] = *result;
}

void tutti_tuning_results_add(const tutti_tuning_result *result, uint64_t trial_call_count, double lost_seconds)
{
    pthread_mutex_lock(&results_lock);
    results.trial_call_count += trial_call_count;
    results.lost_seconds += lost_seconds;
    if (result->is_changed || trial_call_count > 0) store_result(result);
    pthread_mutex_unlock(&results_lock);
}

const tutti_tuning_results *tutti_tuning_results_get(void)
{
    return &results;
}

static void print_record(const tutti_tuning_record *record, FILE *stream)
{
    fprintf(stream, "%" PRIx64 " %zu %s\n", record->key, record->segment_bytes, record->winner.text);
}

/* A class needs no record if the cost model's choice has won. A slow link may not be slow in the next job. */
static void save_records(void)
{
    char *text;
    size_t bytes;
    FILE *stream = open_memstream(&text, &bytes);
    if (!stream) return;

    bool has_changes = false;
    for (size_t i = 0; i < results.count; i++) {
        const tutti_tuning_result *result = &results.items[i];
        bool needs_record = result->is_changed && !result->avoids_slow_link;
        if (needs_record || tutti_tuning_records_find(result->record.key)) has_changes = true;
        if (needs_record) print_record(&result->record, stream);
    }
    for (int i = 0; i < records.count; i++)
        if (!find_result(records.items[i].key)) print_record(&records.items[i], stream);

    if (fclose(stream) == 0 && has_changes) tutti_file_cache_save("choices", loaded_file_key, text);
    free(text);
}

void tutti_tuning_cache_close(void)
{
    if (loaded_file_key != 0 && results.count > 0) save_records();

    free(results.items);
    results = (tutti_tuning_results){};
    records.count = 0;
    loaded_file_key = 0;
}
