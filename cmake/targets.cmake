# Compiler flags, and functions that declare targets. The build tree has the layout of an installation.

set(CMAKE_C_STANDARD 23)
set(CMAKE_C_STANDARD_REQUIRED ON)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/${CMAKE_INSTALL_LIBDIR})

# Ranks on different processors must compute identical costs, so fused multiply-add is disabled.
add_compile_options(-Wall -Wextra -Wshadow -Wstrict-prototypes -Wvla -ffp-contract=off -fno-semantic-interposition
                    -ffile-prefix-map=${PROJECT_SOURCE_DIR}/=)
add_compile_definitions(_GNU_SOURCE XXH_INLINE_ALL TUTTI_VERSION="${PROJECT_VERSION}")
# With the older RPATH, which some linkers still write, LD_LIBRARY_PATH could not select a compatible MPI.
add_link_options(LINKER:--as-needed,--enable-new-dtags)
include_directories(include src cli)
include_directories(SYSTEM ${XXHASH_INCLUDE_DIR})
if(TUTTI_TESTS)
  add_compile_definitions(TUTTI_ASSERTIONS)
endif()
if(TUTTI_SANITIZE)
  # Stack traces need only the line tables of -g1. Tracking variables would triple the time of the largest files.
  add_compile_options(-fsanitize=${TUTTI_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer -g1)
  add_link_options(-fsanitize=${TUTTI_SANITIZE})
endif()

# tutti_disable_part(OPTION PART PACKAGES): disables an optional part whose libraries are missing.
function(tutti_disable_part option part packages)
  message(NOTICE "\ntutti is built WITHOUT ${part}, for lack of libraries. To get that part, install\n"
                 "${packages} (Debian's names) and run cmake again. -D${option}=OFF silences this note.\n")
  set(${option} OFF PARENT_SCOPE)
endfunction()

# tutti_sources(VARIABLE DIRECTORY...): sets VARIABLE to the C files in those directories.
function(tutti_sources variable)
  list(TRANSFORM ARGN APPEND "/*.c")
  file(GLOB sources CONFIGURE_DEPENDS ${ARGN})
  set(${variable} ${sources} PARENT_SCOPE)
endfunction()

# tutti_check_includes(TARGET DIRECTORY): building TARGET fails if src/DIRECTORY includes a later layer.
function(tutti_check_includes target directory)
  set_property(GLOBAL APPEND PROPERTY TUTTI_LAYERS ${directory})
  get_property(allowed GLOBAL PROPERTY TUTTI_LAYERS)
  file(GLOB_RECURSE files CONFIGURE_DEPENDS src/${directory}/*.[ch])
  add_custom_command(OUTPUT ${directory}.includes DEPENDS ${files} VERBATIM
    COMMAND ${CMAKE_COMMAND} -DDIRECTORY=${PROJECT_SOURCE_DIR}/src/${directory} "-DALLOWED=${allowed}"
            -P ${PROJECT_SOURCE_DIR}/cmake/check_includes.cmake
    COMMAND ${CMAKE_COMMAND} -E touch ${directory}.includes)
  target_sources(${target} PRIVATE ${PROJECT_BINARY_DIR}/${directory}.includes)
endfunction()

# tutti_layer(DIRECTORY [MPI] [SUBDIRECTORIES NAME...]): the static library tutti_layer_DIRECTORY, which links the
# layer declared before it. Only a layer with MPI sees mpi.h.
function(tutti_layer directory)
  cmake_parse_arguments(PARSE_ARGV 1 arg MPI "" SUBDIRECTORIES)
  list(TRANSFORM arg_SUBDIRECTORIES PREPEND src/${directory}/)
  tutti_sources(sources src/${directory} ${arg_SUBDIRECTORIES})
  set(target tutti_layer_${directory})
  add_library(${target} STATIC ${sources})
  target_link_libraries(${target} PUBLIC ${tutti_last_layer} m)
  if(arg_MPI)
    target_link_libraries(${target} PUBLIC MPI::MPI_C Threads::Threads ${CMAKE_DL_LIBS})
  endif()
  set_target_properties(${target} PROPERTIES OPTIMIZE_DEPENDENCIES ON)
  tutti_check_includes(${target} ${directory})

  set(tutti_last_layer ${target} PARENT_SCOPE)
  set(tutti_layers ${tutti_layers} ${target} PARENT_SCOPE)
endfunction()

# tutti_library(NAME SOURCE... [EXPORTS FILE] [HEADERS FILE...]): an installed shared library. It exports what the version
# script EXPORTS lists, or else tutti's and MPI's names. HEADERS are its public headers, relative to include/tutti.
function(tutti_library name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" EXPORTS HEADERS)
  if(NOT arg_EXPORTS)
    set(arg_EXPORTS ${PROJECT_SOURCE_DIR}/cmake/exports.map)
  endif()
  add_library(${name} SHARED ${arg_UNPARSED_ARGUMENTS})
  add_library(tutti::${name} ALIAS ${name})
  set_target_properties(${name} PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION 0 INSTALL_RPATH "$ORIGIN"
                                           INSTALL_RPATH_USE_LINK_PATH ON BUILD_WITH_INSTALL_RPATH ON)
  target_include_directories(${name} INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
                                               $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
  target_link_options(${name} PRIVATE LINKER:--version-script=${arg_EXPORTS})
  set_target_properties(${name} PROPERTIES LINK_DEPENDS ${arg_EXPORTS})
  if(arg_HEADERS)
    list(TRANSFORM arg_HEADERS PREPEND include/tutti/)
    target_sources(${name} PUBLIC FILE_SET HEADERS BASE_DIRS include FILES ${arg_HEADERS})
    set_target_properties(${name} PROPERTIES VERIFY_INTERFACE_HEADER_SETS ON)
  endif()
  install(TARGETS ${name} EXPORT tutti FILE_SET HEADERS)
endfunction()

# tutti_module(NAME LIBRARY...): the subcommands in cli/NAME, which the command loads on demand.
function(tutti_module name)
  tutti_sources(sources cli/${name})
  add_library(tutti_cli_${name} MODULE ${sources})
  set_target_properties(tutti_cli_${name} PROPERTIES PREFIX "" OUTPUT_NAME ${name} INSTALL_RPATH "$ORIGIN/.."
    INSTALL_RPATH_USE_LINK_PATH ON BUILD_WITH_INSTALL_RPATH ON
    LIBRARY_OUTPUT_DIRECTORY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/tutti)
  target_link_libraries(tutti_cli_${name} PRIVATE tutti_cli_common ${ARGN} m)
  add_dependencies(tutti_cli_${name} tutti_command)
  set_property(DIRECTORY APPEND PROPERTY TUTTI_MODULES tutti_cli_${name})
  install(TARGETS tutti_cli_${name} DESTINATION ${CMAKE_INSTALL_LIBDIR}/tutti)
endfunction()
