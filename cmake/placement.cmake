# Launching, traffic recording and rank placement.
# Scotch makes the mapper better on large irregular graphs, but is not required.

tutti_sources(sources src/mapping)
add_library(tutti_layer_mapping STATIC ${sources})
target_link_libraries(tutti_layer_mapping PRIVATE m)
tutti_check_includes(tutti_layer_mapping mapping)

# Prefer Scotch's static library, whose symbols stay hidden in libtutti_profile and cannot clash with a program's.
# Before version 7, Scotch has no contexts and would share its random generator with the program.
if(TUTTI_PLACEMENT)
  find_path(SCOTCH_INCLUDE_DIR scotch.h PATH_SUFFIXES scotch)
  find_library(SCOTCH_LIBRARY NAMES libscotch.a scotch)
  find_library(SCOTCH_ERROR_LIBRARY NAMES libscotcherr.a scotcherr)
  if(SCOTCH_INCLUDE_DIR)
    file(STRINGS ${SCOTCH_INCLUDE_DIR}/scotch.h scotch_contexts REGEX "SCOTCH_contextBindGraph")
  endif()
  if(scotch_contexts AND SCOTCH_LIBRARY AND SCOTCH_ERROR_LIBRARY)
    target_compile_definitions(tutti_layer_mapping PRIVATE TUTTI_SCOTCH)
    target_include_directories(tutti_layer_mapping SYSTEM PRIVATE ${SCOTCH_INCLUDE_DIR})
    target_link_libraries(tutti_layer_mapping PRIVATE ${SCOTCH_LIBRARY} ${SCOTCH_ERROR_LIBRARY} Threads::Threads)
  else()
    tutti_disable_part(TUTTI_PLACEMENT "Scotch's graph cuts for rank placement" "libscotch-dev, version 7 or later")
  endif()
endif()

# Open MPI 5 has these functions of MPI 4, but reports version 3.
set(CMAKE_REQUIRED_LIBRARIES MPI::MPI_C)
foreach(function Isendrecv Psend_init Send_c)
  string(TOUPPER TUTTI_HAS_${function} flag)
  check_symbol_exists(PMPI_${function} mpi.h ${flag})
  if(${flag})
    list(APPEND tutti_mpi_features ${flag})
  endif()
endforeach()
unset(CMAKE_REQUIRED_LIBRARIES)

tutti_wrapper_library(tutti_profile profile tutti_wrappers tutti)
target_link_libraries(tutti_profile PRIVATE tutti_layer_mapping m)
target_link_options(tutti_profile PRIVATE LINKER:--no-as-needed) # loading it must load all wrappers
target_link_options(tutti_profile PRIVATE LINKER:-Bsymbolic-functions) # calls within it need no table
# A vector load of arguments that a wrapper has just stored one by one would stall until the stores complete.
set_source_files_properties(src/profile/progress.c PROPERTIES COMPILE_OPTIONS -fno-tree-slp-vectorize)
foreach(target tutti_wrappers tutti_profile)
  target_compile_definitions(${target} PRIVATE ${tutti_mpi_features})
endforeach()

# It loads the wrappers at run time.
add_dependencies(tutti_preload tutti_profile)

# Hang diagnosis is part of the module of 'tutti run'.
tutti_sources(sources cli/hang)
add_library(tutti_cli_hang OBJECT ${sources})
target_include_directories(tutti_cli_hang SYSTEM PUBLIC ${MPI_C_INCLUDE_DIRS})
target_link_libraries(tutti_cli_offline PRIVATE tutti_cli_hang Threads::Threads)

# Only this module links libyaml. The other modules, and libtutti when they load it, reach it through the executable.
pkg_check_modules(YAML REQUIRED IMPORTED_TARGET yaml-0.1)
tutti_module(yaml PkgConfig::YAML)
target_sources(tutti_cli_yaml PRIVATE src/util/error.c)
add_dependencies(tutti_cli_offline tutti_cli_yaml)
target_link_options(tutti_command PRIVATE LINKER:--export-dynamic-symbol=tutti_yaml_translate)

# 'tutti launch' starts the mpiexec in the directory of the MPI's compiler.
get_filename_component(mpi_bin_directory "${MPI_C_COMPILER}" DIRECTORY)
get_filename_component(name "${MPI_C_COMPILER}" NAME)
string(REGEX REPLACE "^mpii?(cc|cx)(_abi)?" mpiexec launcher "${name}")
if(launcher STREQUAL name OR NOT EXISTS ${mpi_bin_directory}/${launcher})
  set(launcher mpiexec)
else()
  set(launcher ${mpi_bin_directory}/${launcher})
endif()

tutti_module(launch tutti_layer_mapping tutti_layer_autotune)
target_compile_definitions(tutti_cli_launch PRIVATE TUTTI_MPIEXEC="${launcher}")
target_link_libraries(tutti_cli_launch PRIVATE $<COMPILE_ONLY:MPI::MPI_C>)
