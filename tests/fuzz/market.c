/* Fuzzes the Matrix Market reader, which must give an error message, or finite entries inside the matrix. */
#include "common/matrix_market.h"

#include <math.h>
#include <stdlib.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes)
{
    FILE *file = fmemopen((void *)data, bytes, "r");
    if (!file) return 0;

    tutti_matrix_market_reader reader;
    tutti_market_entry entry;
    tutti_error error = {};
    tutti_status status = tutti_market_open_any(&reader, file, "input", &error);
    while (!status && tutti_market_read_entry(&reader, &entry, &status, &error))
        if (entry.row >= reader.row_count || entry.column >= reader.column_count || !isfinite(entry.real)) abort();
    if (status && !*error.message) abort();

    fclose(file);
    return 0;
}
