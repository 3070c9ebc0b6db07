/* Radix sort from the most significant byte, with insertion sort for short runs. */
#include "coded/runtime/sort/radix_sort.h"

#include "util/large_allocation.h"

#include <endian.h>

constexpr size_t MAX_INSERTION_SORT_COUNT = 32;
constexpr size_t KEY_DIGITS = 7;         /* key bytes in tutti_sort_entry.digits */
constexpr size_t MORE_DIGITS_MARKER = 8; /* its last byte if the key is longer */
constexpr size_t PREFETCH_DISTANCE = 16;

/* Returns tutti_sort_entry.digits for the key from byte `depth` on. The key must have at least `depth` bytes. */
static uint64_t load_digits(const tutti_record_format *format, const char *record, size_t depth)
{
    const char *key = record + format->key_offset + depth;
    size_t remaining_bytes;
    if (format->record_bytes) {
        remaining_bytes = format->key_bytes - depth;
    } else {
        const char *line_feed = memchr(key, '\n', MORE_DIGITS_MARKER);
        remaining_bytes = line_feed ? (size_t)(line_feed - key) : MORE_DIGITS_MARKER;
    }

    uint64_t digits = 0;
    if (remaining_bytes >= MORE_DIGITS_MARKER) {
        memcpy(&digits, key, sizeof digits);
        return (be64toh(digits) & ~(uint64_t)UINT8_MAX) | MORE_DIGITS_MARKER;
    }

    for (size_t i = 0; i < remaining_bytes; i++) digits |= (uint64_t)(unsigned char)key[i] << (56 - 8 * i);
    return digits | remaining_bytes;
}

static bool has_more_digits(uint64_t digits)
{
    return (digits & UINT8_MAX) == MORE_DIGITS_MARKER;
}

static bool is_less(const tutti_record_format *format, tutti_sort_entry a, tutti_sort_entry b, size_t depth)
{
    while (a.digits == b.digits && has_more_digits(a.digits)) {
        depth += KEY_DIGITS;
        a.digits = load_digits(format, a.record, depth);
        b.digits = load_digits(format, b.record, depth);
    }
    return a.digits < b.digits;
}

/* Entries in `input` whose keys are equal in their first `depth` bytes. `result` is `input` or `scratch`. */
typedef struct {
    tutti_sort_entry *input, *scratch, *result;
    size_t count, depth;
} entry_run;

static void insertion_sort(const tutti_record_format *format, entry_run run)
{
    for (size_t i = 0; i < run.count; i++) {
        tutti_sort_entry entry = run.input[i];
        size_t index = i;
        while (index > 0 && is_less(format, entry, run.result[index - 1], run.depth)) {
            run.result[index] = run.result[index - 1];
            index--;
        }
        run.result[index] = entry;
    }
}

static uint64_t find_differing_bits(entry_run run)
{
    uint64_t bits = 0;
    for (size_t i = 1; i < run.count; i++) bits |= run.input[i].digits ^ run.input[0].digits;
    return bits;
}

static void load_next_digits(const tutti_record_format *format, entry_run *run)
{
    run->depth += KEY_DIGITS;
    for (size_t i = 0; i < run->count; i++) {
        __builtin_prefetch(run->input[MIN(i + PREFETCH_DISTANCE, run->count - 1)].record + format->key_offset +
                           run->depth);
        run->input[i].digits = load_digits(format, run->input[i].record, run->depth);
    }
}

static void sort_run(const tutti_record_format *format, entry_run run);

/* Distributes the entries into `scratch` by the byte at `shift`. Sorts all buckets but the largest, which it returns,
 * so the recursion depth is at most the logarithm of the count. */
static entry_run partition_by_byte(const tutti_record_format *format, entry_run run, int shift)
{
    size_t offsets[UINT8_MAX + 2] = {};
    for (size_t i = 0; i < run.count; i++) offsets[(run.input[i].digits >> shift & UINT8_MAX) + 1]++;
    for (int value = 1; value <= UINT8_MAX; value++) offsets[value] += offsets[value - 1];

    for (size_t i = 0; i < run.count; i++) {
        size_t value = run.input[i].digits >> shift & UINT8_MAX;
        run.scratch[offsets[value]] = run.input[i];
        offsets[value]++;
    }

    entry_run largest = {};
    size_t start = 0;
    for (size_t value = 0; start < run.count; value++) {
        entry_run bucket = {run.scratch + start, run.input + start, run.result + start, offsets[value] - start,
                            run.depth};
        start = offsets[value];

        entry_run smaller = bucket.count > largest.count ? largest : bucket;
        if (bucket.count > largest.count) largest = bucket;
        if (smaller.count) sort_run(format, smaller);
    }
    return largest;
}

static void sort_run(const tutti_record_format *format, entry_run run)
{
    while (run.count > MAX_INSERTION_SORT_COUNT) {
        uint64_t bits = find_differing_bits(run);
        if (bits)
            run = partition_by_byte(format, run, 56 - __builtin_clzll(bits) / 8 * 8);
        else if (has_more_digits(run.input->digits))
            load_next_digits(format, &run);
        else
            break; /* all keys are equal, so the entries are sorted */
    }
    insertion_sort(format, run);
}

static bool collect_entries(const tutti_record_format *format, tutti_bytes part, entry_run *all, size_t *capacity)
{
    const char *records = part.data;
    for (size_t offset = 0; offset < part.bytes; offset += tutti_record_get_bytes(format, records + offset)) {
        if (all->count == *capacity) {
            size_t expected_count = format->record_bytes ? (part.bytes - offset) / format->record_bytes : 1;
            if (!tutti_reserve(&all->input, capacity, all->count + expected_count, sizeof *all->input)) return false;
            tutti_prefer_huge_pages(all->input);
        }

        all->input[all->count] = (tutti_sort_entry){load_digits(format, records + offset, 0), records + offset};
        all->count++;
    }
    return true;
}

tutti_sort_entry *tutti_radix_sort(const tutti_record_format *format, const tutti_bytes *parts, int part_count,
                                   size_t *count)
{
    entry_run all = {};
    size_t capacity = 0;
    bool has_memory = tutti_reserve(&all.input, &capacity, 1, sizeof *all.input);
    for (int part = 0; has_memory && part < part_count; part++)
        has_memory = collect_entries(format, parts[part], &all, &capacity);

    *count = all.count;
    all.result = all.input;
    all.scratch = has_memory ? tutti_allocate_large(all.count * sizeof *all.scratch) : nullptr;
    if (!all.scratch) {
        free(all.input);
        return nullptr;
    }

    sort_run(format, all);
    free(all.scratch);
    return all.result;
}
