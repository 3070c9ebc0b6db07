/* The wrappers of MPI_Pcontrol, which marks regions for the report. It is variadic, so the table has no row for it. */
#include "pmpi/wrapper.h"
#include "report/report.h"

#include <stdarg.h>

/* A name may follow `level`, and another profiler may expect more. Nothing says how many arguments there are, so this
 * passes on those that a call has in registers. */
int MPI_Pcontrol(const int level, ...)
{
    const void *values[5];
    va_list arguments;
    va_start(arguments);
    for (int i = 0; i < TUTTI_COUNT(values); i++) values[i] = va_arg(arguments, const void *);
    va_end(arguments);

    tutti_report_control(level, values[0]);
    return TUTTI_NEXT(MPI_Pcontrol)(level, values[0], values[1], values[2], values[3], values[4]);
}

/* Fortran's subroutine has only a level, and no error code. Another profiler may expect a string and its length. */
#define FORTRAN_WRAPPER(symbol)                                                                                        \
    void symbol(const MPI_Fint *level, const char *string, size_t length)                                              \
    {                                                                                                                  \
        tutti_report_control(*level, nullptr);                                                                         \
        TUTTI_NEXT_OR(symbol, nullptr)(level, string, length);                                                         \
    }

FORTRAN_WRAPPER(mpi_pcontrol_f08_)
#ifdef OPEN_MPI /* MPICH's older bindings call the C function */
FORTRAN_WRAPPER(mpi_pcontrol)
FORTRAN_WRAPPER(mpi_pcontrol_)
FORTRAN_WRAPPER(mpi_pcontrol__)
FORTRAN_WRAPPER(MPI_PCONTROL)
#endif
