# The collectives: libtutti, the preload library and the command.

# Persistent collectives: Open MPI 5 has them though it reports version 3, and Open MPI 4 under other names.
set(CMAKE_REQUIRED_LIBRARIES MPI::MPI_C)
check_symbol_exists(PMPI_Bcast_init mpi.h TUTTI_HAS_BCAST_INIT)
check_symbol_exists(PMPIX_Bcast_init "mpi.h;mpi-ext.h" TUTTI_HAS_MPIX_BCAST_INIT)
unset(CMAKE_REQUIRED_LIBRARIES)
foreach(flag TUTTI_HAS_BCAST_INIT TUTTI_HAS_MPIX_BCAST_INIT)
  if(${flag})
    add_compile_definitions(${flag})
  endif()
endforeach()

include(cmake/layers.cmake)

list(TRANSFORM tutti_layers REPLACE ".+" "$<TARGET_OBJECTS:\\0>" OUTPUT_VARIABLE tutti_objects)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS include/tutti/tutti.h)
file(READ include/tutti/tutti.h header)
string(REGEX MATCHALL "tutti_[a-z_]+\\(" tutti_public_functions "${header}")
string(REPLACE "(" "" tutti_public_functions "${tutti_public_functions}")
configure_file(cmake/libtutti.map.in libtutti.map @ONLY)
tutti_library(tutti ${tutti_objects} EXPORTS ${PROJECT_BINARY_DIR}/libtutti.map HEADERS status.h tutti.h)
# It binds to the program's MPI, whatever that library's soname, so only the users of this target link to one.
target_link_libraries(tutti INTERFACE MPI::MPI_C PRIVATE m Threads::Threads ${CMAKE_DL_LIBS})
target_link_options(tutti PRIVATE LINKER:-Bsymbolic-functions) # internal calls bypass the PLT

# tutti_wrapper_library(NAME DIRECTORY DEPENDENCY...): a library of wrappers, which links to no MPI either.
function(tutti_wrapper_library name directory)
  tutti_sources(sources src/${directory})
  tutti_library(${name} ${sources})
  tutti_check_includes(${name} ${directory})
  add_dependencies(${name} ${ARGN})
  list(TRANSFORM ARGN REPLACE ".+" "$<TARGET_LINKER_FILE:\\0>" OUTPUT_VARIABLE dependencies)
  target_link_libraries(${name} PRIVATE $<COMPILE_ONLY:MPI::MPI_C> ${dependencies} ${CMAKE_DL_LIBS})
endfunction()

# A site may load it into every process, so it has only the few files of util that it needs.
tutti_sources(sources src/preload)
tutti_library(tutti_preload ${sources} src/util/allocation.c src/util/error.c src/util/settings.c src/util/units.c
              EXPORTS ${PROJECT_SOURCE_DIR}/cmake/libtutti_preload.map)
target_link_libraries(tutti_preload PRIVATE m Threads::Threads ${CMAKE_DL_LIBS})
# absent_functions.c reads the older hash table, and edits the symbol table, which must not share a page with code.
target_link_options(tutti_preload PRIVATE LINKER:--hash-style=both,-z,separate-code)
set_source_files_properties(src/preload/entry_points.c PROPERTIES COMPILE_OPTIONS "-O1;-fno-sanitize=all")
set_source_files_properties(src/preload/builds.c PROPERTIES COMPILE_DEFINITIONS TUTTI_LIBDIR="${CMAKE_INSTALL_LIBDIR}")

set_property(GLOBAL APPEND PROPERTY TUTTI_LAYERS preload) # its headers may be included; it uses those of pmpi too

tutti_wrapper_library(tutti_wrappers pmpi tutti)

file(RELATIVE_PATH bin_to_lib ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
tutti_sources(sources cli/common)
add_library(tutti_cli_common STATIC ${sources} src/preload/builds.c src/util/allocation.c
            src/util/preload_variable.c)
target_compile_definitions(tutti_cli_common PRIVATE TUTTI_BIN_TO_LIB="${bin_to_lib}")
target_link_libraries(tutti_cli_common PUBLIC PkgConfig::JANSSON)

add_executable(tutti_command cli/main.c)
set_target_properties(tutti_command PROPERTIES OUTPUT_NAME tutti
                      RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/${CMAKE_INSTALL_BINDIR})
target_link_libraries(tutti_command PRIVATE tutti_cli_common ${CMAKE_DL_LIBS})
install(TARGETS tutti_command)

tutti_module(offline tutti_layer_autotune)
target_include_directories(tutti_cli_offline SYSTEM PRIVATE ${MPI_C_INCLUDE_DIRS})
tutti_module(mpi tutti)
tutti_module(report tutti_layer_report) # uses only the objects that need no MPI
add_dependencies(tutti_cli_offline tutti_cli_report)
