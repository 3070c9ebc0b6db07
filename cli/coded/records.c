/* Finds the records in a file, and distinguishes text from binary data. */
#include "coded/records.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

constexpr size_t HEAD_BYTES = 64 * TUTTI_KIB; /* the prefix from which the file's type is detected */

static tutti_status read_exactly(const tutti_record_file *file, size_t position, size_t bytes, char *destination,
                                 tutti_error *error)
{
    for (size_t offset = 0; offset < bytes;) {
        ssize_t read_bytes = pread(file->descriptor, destination + offset, bytes - offset, (off_t)(position + offset));
        if (read_bytes <= 0)
            return tutti_fail(error, TUTTI_IO, "cannot read %s: %s", file->path,
                              read_bytes ? strerror(errno) : "it has shrunk");
        offset += read_bytes;
    }
    return TUTTI_OK;
}

/* One random byte in ten is a control character that text does not use. Text may have up to one in a thousand. */
static bool is_text(const unsigned char *head, size_t bytes)
{
    size_t control_count = 0;
    for (size_t i = 0; i < bytes; i++)
        control_count += head[i] < ' ' && (head[i] < '\t' || head[i] > '\r') && head[i] != '\033';
    return control_count * 1000 < bytes;
}

/* Requires a byte-order mark, a line feed, no code unit that is zero, and over 5% of code units below 256. */
static bool is_utf16(const char *head, size_t bytes)
{
    if (bytes < 2 || (memcmp(head, "\xFF\xFE", 2) != 0 && memcmp(head, "\xFE\xFF", 2) != 0)) return false;

    size_t low_index = head[0] == '\xFF' ? 0 : 1;
    size_t narrow_count = 0;
    bool has_line_feed = false;
    for (size_t i = 2; i + 1 < bytes; i += 2) {
        char low_byte = head[i + low_index];
        char high_byte = head[i + 1 - low_index];
        if (high_byte) continue;
        if (!low_byte) return false;

        narrow_count++;
        has_line_feed |= low_byte == '\n';
    }
    return has_line_feed && narrow_count * 2 * 20 > bytes;
}

static tutti_status fail_as_text(const tutti_record_file *file, size_t position, tutti_error *error)
{
    return tutti_fail(error, TUTTI_INVALID,
                      "%s is text whose lines are not records of %zu bytes (see the record at byte %zu), so sorting "
                      "would cut them; use --lines",
                      file->path, file->format.record_bytes, position);
}

static tutti_status detect_text(tutti_record_file *file, tutti_error *error)
{
    char head[HEAD_BYTES];
    size_t bytes = MIN(file->bytes, sizeof head);
    size_t record_bytes = file->format.record_bytes;
    tutti_status status = read_exactly(file, 0, bytes, head, error);
    if (status) return status;

    if (is_utf16(head, bytes))
        return tutti_fail(error, TUTTI_INVALID,
                          "%s is UTF-16 text, whose lines sorting would cut; convert it with iconv -f UTF-16 -t UTF-8",
                          file->path);
    if (!record_bytes || !is_text((const unsigned char *)head, bytes)) return TUTTI_OK;

    file->line_end = memchr(head, '\r', bytes) && !memchr(head, '\n', bytes) ? '\r' : '\n';
    if (file->bytes < record_bytes) return TUTTI_OK;
    status = read_exactly(file, record_bytes - 1, 1, head, error);
    file->records_end_lines = *head == file->line_end;
    return status;
}

tutti_status tutti_record_file_open(tutti_record_file *file, const char *path, tutti_record_format format,
                                    tutti_error *error)
{
    *file = (tutti_record_file){path, format, .descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK)};
    struct stat file_status;
    if (file->descriptor < 0 || fstat(file->descriptor, &file_status))
        return tutti_fail(error, TUTTI_IO, "cannot read %s: %s", path, strerror(errno));
    if (!S_ISREG(file_status.st_mode))
        return tutti_fail(error, TUTTI_INVALID, "%s is not a regular file; each rank must read its own part", path);

    file->bytes = file_status.st_size;
    tutti_status status = detect_text(file, error);
    if (!status && format.record_bytes && file->bytes % format.record_bytes)
        return tutti_fail(error, TUTTI_INVALID, "%s has %zu bytes, which is not a multiple of the record size, %zu; %s",
                          path, file->bytes, format.record_bytes,
                          file->line_end ? "for text, use --lines" : "see --record-bytes");
    return status;
}

tutti_record_reader tutti_record_reader_create(const tutti_record_file *file, size_t first, size_t end,
                                               size_t read_bytes)
{
    tutti_record_reader reader = {.file = file, .end = end, .is_aligned = true, .read_bytes = read_bytes};
    if (file->format.record_bytes) {
        reader.position = roundup(first, file->format.record_bytes);
    } else if (first > 0) {
        reader.position = first - 1; /* the previous line may end at this byte */
        reader.is_aligned = false;
    }
    return reader;
}

void tutti_record_reader_free(tutti_record_reader *reader)
{
    free(reader->buffer);
}

/* Appends to the unconsumed bytes in the buffer. At the end of the file, it appends a line feed. */
static tutti_status read_more(tutti_record_reader *reader, tutti_error *error)
{
    size_t retained_bytes = reader->buffer_end - reader->buffer_start;
    size_t file_offset = reader->position + retained_bytes;
    size_t bytes = MIN(MAX(reader->read_bytes, retained_bytes), reader->file->bytes - file_offset);
    if (retained_bytes) memmove(reader->buffer, reader->buffer + reader->buffer_start, retained_bytes);
    reader->buffer_start = 0;
    reader->buffer_end = retained_bytes;

    if (!tutti_reserve(&reader->buffer, &reader->capacity, retained_bytes + bytes + 1, 1))
        return tutti_fail_memory(error);
    reader->buffer[retained_bytes] = '\n';
    reader->buffer_end += MAX(bytes, 1);
    return read_exactly(reader->file, file_offset, bytes, reader->buffer + retained_bytes, error);
}

/* Returns the size of the next record if all of it is in the buffer, and otherwise 0. */
static size_t get_buffered_record_bytes(const tutti_record_reader *reader)
{
    size_t buffered_bytes = reader->buffer_end - reader->buffer_start;
    if (buffered_bytes == 0) return 0;

    size_t record_bytes = reader->file->format.record_bytes;
    if (record_bytes) return buffered_bytes >= record_bytes ? record_bytes : 0;

    const char *start = reader->buffer + reader->buffer_start;
    const char *line_feed = memchr(start, '\n', buffered_bytes);
    return line_feed ? line_feed - start + 1 : 0;
}

static void consume_bytes(tutti_record_reader *reader, size_t bytes)
{
    reader->buffer_start += bytes;
    reader->position += bytes;
}

static bool would_split_line(const tutti_record_file *file, tutti_record record)
{
    if (file->records_end_lines && record.data[record.bytes - 1] != file->line_end) return true;
    if (file->records_end_lines && file->format.may_span_lines) return false;
    return memchr(record.data, file->line_end, record.bytes - file->records_end_lines);
}

tutti_status tutti_record_file_map(const tutti_record_file *file, char **records, tutti_error *error)
{
    char *mapping = mmap(nullptr, file->bytes, PROT_READ, MAP_PRIVATE | MAP_POPULATE, file->descriptor, 0);
    *records = mapping == MAP_FAILED ? nullptr : mapping;
    if (!*records || !file->line_end) return TUTTI_OK;

    size_t record_bytes = file->format.record_bytes;
    for (size_t position = 0; position < file->bytes; position += record_bytes)
        if (would_split_line(file, (tutti_record){mapping + position, record_bytes, position}))
            return fail_as_text(file, position, error);
    return TUTTI_OK;
}

bool tutti_record_reader_read(tutti_record_reader *reader, tutti_record *record, tutti_status *status,
                              tutti_error *error)
{
    *status = TUTTI_OK;
    while (!*status && reader->position < reader->end) {
        size_t bytes = get_buffered_record_bytes(reader);
        if (!reader->is_aligned) {
            consume_bytes(reader, bytes ? bytes : reader->buffer_end - reader->buffer_start);
            reader->is_aligned = bytes > 0;
        } else if (bytes) {
            *record = (tutti_record){reader->buffer + reader->buffer_start, bytes, reader->position};
            consume_bytes(reader, bytes);
            if (!reader->file->line_end || !would_split_line(reader->file, *record)) return true;
            *status = fail_as_text(reader->file, record->position, error);
        }
        if (!bytes) *status = read_more(reader, error);
    }
    return false;
}
