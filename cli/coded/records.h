/* Reads the records of a file. */
#pragma once

#include "coded/runtime/sort/record.h"

typedef struct {
    const char *path;
    tutti_record_format format;
    int descriptor;
    size_t bytes;
    /* For records of one size in a file that starts as text: the byte that ends its lines, and whether the first
     * record ends with it. Otherwise 0. */
    char line_end;
    bool records_end_lines;
} tutti_record_file;

/* Fails unless the path names a regular file of whole records. Close the descriptor if it is not negative. */
tutti_status tutti_record_file_open(tutti_record_file *file, const char *path, tutti_record_format format,
                                    tutti_error *error);

/* Maps a whole file of records of one size, read-only, and refuses text whose lines they would cut. `*records` is
 * nullptr if the file cannot be mapped; otherwise unmap it, after a failure too. */
tutti_status tutti_record_file_map(const tutti_record_file *file, char **records, tutti_error *error);

typedef struct {
    const tutti_record_file *file;
    size_t position, end; /* file offsets: of the next record, and the limit for a record's start */
    bool is_aligned;      /* `position` is known to start a record */
    size_t read_bytes;
    char *buffer;
    size_t capacity, buffer_start, buffer_end; /* buffer[buffer_start] is at `position` */
} tutti_record_reader;

/* For the records that start from byte `first` on and before byte `end`. It reads `read_bytes` at a time. */
tutti_record_reader tutti_record_reader_create(const tutti_record_file *file, size_t first, size_t end,
                                               size_t read_bytes);
void tutti_record_reader_free(tutti_record_reader *reader);

/* Reads the next record, which is valid until the next call, or returns false: at the end, or with a failure in
 * `*status`. A last line without a line feed gets one. Text whose lines the records would cut is refused. */
bool tutti_record_reader_read(tutti_record_reader *reader, tutti_record *record, tutti_status *status,
                              tutti_error *error);
