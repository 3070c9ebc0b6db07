# Finds the MPI library, and identifies its ABI and its file. libtutti_preload selects a build by those two.

find_package(MPI REQUIRED COMPONENTS C)
get_filename_component(MPI_C_COMPILER "${MPI_C_COMPILER}" PROGRAM) # FindMPI looks up a bare name only in its first run

include(CheckSymbolExists)
set(CMAKE_REQUIRED_LIBRARIES MPI::MPI_C)
check_symbol_exists(OPEN_MPI mpi.h TUTTI_IS_OPEN_MPI)
check_symbol_exists(MPICH_NUMVERSION mpi.h TUTTI_IS_MPICH)
unset(CMAKE_REQUIRED_LIBRARIES)

set(mpi_file_name "")
foreach(library ${MPI_C_LIBRARIES})
  get_filename_component(name ${library} NAME)
  if(NOT mpi_file_name AND name MATCHES "^libmpi.*\\.so")
    file(REAL_PATH ${library} library)
    get_filename_component(mpi_file_name ${library} NAME)
  endif()
endforeach()

if(mpi_file_name MATCHES "^libmpi_abi\\.")
  set(TUTTI_ABI abi)
elseif(TUTTI_IS_OPEN_MPI)
  set(TUTTI_ABI openmpi)
elseif(TUTTI_IS_MPICH)
  set(TUTTI_ABI mpich)
else()
  message(FATAL_ERROR "tutti needs Open MPI, a relative of MPICH or the MPI 5 standard ABI, "
                      "but ${MPI_C_COMPILER} is none of them. Set MPI_C_COMPILER.")
endif()

# The standard ABI has no Fortran bindings, and other names for converting handles to integers.
if(TUTTI_ABI STREQUAL abi)
  add_compile_definitions(TUTTI_STANDARD_ABI MPI_Fint=int)
  foreach(handle Comm Info Op Request Type)
    add_compile_definitions(PMPI_${handle}_f2c=PMPI_${handle}_fromint PMPI_${handle}_c2f=PMPI_${handle}_toint)
  endforeach()
endif()

set(manifest ${PROJECT_BINARY_DIR}/${CMAKE_INSTALL_LIBDIR}/tutti/mpi.txt)
file(CONFIGURE OUTPUT ${manifest} CONTENT "${PROJECT_VERSION} ${TUTTI_ABI} ${mpi_file_name}\n")
install(FILES ${manifest} DESTINATION ${CMAKE_INSTALL_LIBDIR}/tutti)
