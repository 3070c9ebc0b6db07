/* The builds of an installation. The default build is the installation itself. Each further one is an installation of
 * its own in LIBDIR/tutti/NAME. A build's file LIBDIR/tutti/mpi.txt has its version, and the ABI and the file name of
 * its MPI library.
 */
#pragma once

#include <limits.h>
#include <stddef.h>

/* The names of the ABIs, which cmake/mpi.cmake also has. */
#define TUTTI_ABI_OPEN_MPI "openmpi"
#define TUTTI_ABI_MPICH "mpich"
#define TUTTI_ABI_STANDARD "abi"

/* Every MPI since version 3 defines the first symbol, and tools that intercept PMPI functions have no use for it. The
 * others mark the two families of implementations, under any ABI. */
#define TUTTI_MPI_SYMBOL "PMPI_Get_library_version"
#define TUTTI_OPEN_MPI_SYMBOL "ompi_mpi_comm_world"
#define TUTTI_MPICH_SYMBOL "MPIR_Err_create_code"

/* Set if `tutti launch` has chosen the launcher without knowing the program's MPI: the family that it has assumed. */
#define TUTTI_GUESSED_FAMILY_VARIABLE "TUTTI_GUESSED_FAMILY"

typedef struct {
    char directory[PATH_MAX]; /* of its libraries */
    char abi[16];
    char file_name[NAME_MAX + 1]; /* empty if the compiler links MPI implicitly */
} tutti_build;

typedef struct {
    tutti_build *items; /* for free() */
    size_t count, capacity;
} tutti_build_list;

/* Lists the build whose libraries are in `directory`, and then the further builds in the order of their names. */
tutti_build_list tutti_builds_list(const char *directory);

/* Returns the build for the MPI library `file_name`, or else the first that is compatible with it, or null. A null
 * `file_name` stands for any library of that ABI. A null `abi` has no build. */
const tutti_build *tutti_builds_select(const tutti_build_list *builds, const char *abi, const char *file_name);
