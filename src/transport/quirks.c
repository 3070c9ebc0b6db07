/* Deriving the quirks from the native MPI's version string and symbols. */
#include "transport/quirks.h"

#include <dlfcn.h>
#include <pthread.h>
#include <string.h>

static tutti_quirks quirks;

/* Whether `text` names `library` with a release number in the range [`first`, `end`). */
static bool is_release(const char *text, const char *library, const char *first, const char *end)
{
    const char *name = strstr(text, library);
    if (!name) return false;

    const char *number = name + strcspn(name, "0123456789");
    return strverscmp(number, first) >= 0 && strverscmp(number, end) < 0;
}

static void detect_error_handlers(void)
{
    quirks.errors_return = MPI_ERRORS_RETURN;
#ifdef MPI_ERRORS_ABORT
    quirks.errors_abort = MPI_ERRORS_ABORT;
#else
    quirks.errors_abort = MPI_ERRORS_ARE_FATAL;
#endif

#ifdef TUTTI_STANDARD_ABI
    MPI_Errhandler file_default; /* which the standard defines as MPI_ERRORS_RETURN */
    PMPI_File_get_errhandler(MPI_FILE_NULL, &file_default);
    if (file_default == MPI_ERRORS_ABORT) {
        quirks.errors_return = MPI_ERRORS_ABORT;
        quirks.errors_abort = MPI_ERRORS_RETURN;
    }
    PMPI_Errhandler_free(&file_default);
#endif
}

static void detect_quirks(void)
{
    detect_error_handlers();

    static char text[MPI_MAX_LIBRARY_VERSION_STRING];
    int length;
    PMPI_Get_library_version(text, &length);

    quirks.sends_empty_blocks = is_release(text, "Open MPI v", "2", "5");
    quirks.is_open_mpi = dlsym(RTLD_DEFAULT, "ompi_mpi_comm_world");
    quirks.ignores_async_finalize = is_release(text, "Open MPI v", "5", "1000");
    quirks.loses_wildcard_receives = !quirks.is_open_mpi;
    quirks.refuses_short_broadcast = strstr(text, "MPICH") || strstr(text, "MVAPICH");
    quirks.hangs_in_finalize = is_release(text, "MPICH Version:", "4.0", "4.1") && strstr(text, "ch4:ucx");
}

const tutti_quirks *tutti_quirks_get(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, detect_quirks);
    return &quirks;
}
