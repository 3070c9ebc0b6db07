# Finds CBLAS and LAPACKE through pkg-config. Defines the target PkgConfig::ALGEBRA if that succeeds.

set(TUTTI_BLAS "" CACHE STRING "The pkg-config packages with CBLAS and LAPACKE, joined by + (default: search)")

# MKL's headers have other names, so these two stand in for them.
set(mkl_headers ${PROJECT_BINARY_DIR}/mkl_headers)
foreach(header cblas.h lapacke.h)
  file(CONFIGURE OUTPUT ${mkl_headers}/${header} CONTENT "#include <mkl_${header}>\n")
endforeach()

set(candidates lapacke+blas lapacke+cblas openblas lapacke+openblas mkl-sdl mkl-dynamic-lp64-seq)
if(TUTTI_BLAS)
  set(candidates ${TUTTI_BLAS})
endif()

# A package's name proves little: Debian's OpenBLAS has no LAPACKE, and the reference BLAS may have no CBLAS.
foreach(candidate ${candidates})
  string(REPLACE + ";" packages ${candidate})
  string(MAKE_C_IDENTIFIER BLAS_${candidate} name)
  pkg_check_modules(${name} QUIET IMPORTED_TARGET ${packages})
  if(NOT ${name}_FOUND)
    continue()
  endif()
  if(candidate MATCHES ^mkl)
    target_include_directories(PkgConfig::${name} BEFORE INTERFACE ${mkl_headers})
  endif()

  try_compile(has_functions SOURCE_FROM_CONTENT blas.c [[
    #include <cblas.h>
    #include <lapacke.h>
    int main(void) { return (int)(cblas_ddot(0, 0, 1, 0, 1) + LAPACKE_dlange(LAPACK_COL_MAJOR, 'F', 0, 0, 0, 1)); }
  ]] LINK_LIBRARIES PkgConfig::${name} NO_CACHE)
  if(has_functions)
    message(STATUS "CBLAS and LAPACKE come from ${candidate}")
    add_library(PkgConfig::ALGEBRA ALIAS PkgConfig::${name})
    break()
  endif()
endforeach()

if(TUTTI_BLAS AND NOT TARGET PkgConfig::ALGEBRA)
  message(FATAL_ERROR "TUTTI_BLAS is ${TUTTI_BLAS}, but pkg-config finds no CBLAS and LAPACKE under that name.")
endif()
