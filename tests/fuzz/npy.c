/* Fuzzes the array readers, which must give an error message or a complete matrix. */
#include "coded/array.h"
#include "coded/math/sparse.h"

#include <stdlib.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes)
{
    tutti_array_source source = {fmemopen((void *)data, bytes, "r"), "input", bytes % 8 == 7, TUTTI_MIB, bytes % 8 < 3};
    if (!source.file) return 0;

    tutti_array array;
    tutti_error error = {};
    tutti_status status = tutti_array_read(&array, &source, &error);
    if (status && !*error.message) abort();

    tutti_norms norms;
    if (!status && array.sparse.row_starts && tutti_sparse_check(&array.sparse, &norms, nullptr)) abort();
    if (!status && !source.is_galois && tutti_array_promote(&array, TUTTI_COMPLEX, nullptr)) abort();

    tutti_array_free(&array);
    fclose(source.file);
    return 0;
}
