# Installs the files for find_package and pkg-config, the manual, the shell completion and the modulefiles, and defines
# the .deb. The component "build" is what a further build adds in LIBDIR/tutti/NAME.
# No file contains the prefix, so an installation is relocatable.

include(CMakePackageConfigHelpers)
set(package_directory ${CMAKE_INSTALL_LIBDIR}/cmake/tutti)
install(EXPORT tutti NAMESPACE tutti:: FILE tutti-targets.cmake DESTINATION ${package_directory})
configure_file(packaging/tutti-config.cmake.in packaging/tutti-config.cmake @ONLY)
write_basic_package_version_file(packaging/tutti-config-version.cmake COMPATIBILITY SameMajorVersion)
install(FILES ${PROJECT_BINARY_DIR}/packaging/tutti-config.cmake
              ${PROJECT_BINARY_DIR}/packaging/tutti-config-version.cmake DESTINATION ${package_directory})

file(RELATIVE_PATH lib_to_include ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
list(TRANSFORM MPI_C_INCLUDE_DIRS PREPEND -I OUTPUT_VARIABLE mpi_cflags)
list(TRANSFORM MPI_C_COMPILE_DEFINITIONS PREPEND -D OUTPUT_VARIABLE mpi_definitions)
list(APPEND mpi_cflags ${mpi_definitions})
list(JOIN mpi_cflags " " mpi_cflags)
list(JOIN MPI_C_LIBRARIES " " mpi_libraries)
foreach(library ${MPI_C_LIBRARIES}) # some mpicc wrappers set no run path, so add the one that CMake would
  get_filename_component(mpi_directory ${library} DIRECTORY)
  if(mpi_directory AND NOT mpi_directory IN_LIST CMAKE_PLATFORM_IMPLICIT_LINK_DIRECTORIES
     AND NOT mpi_directory STREQUAL "/usr/lib/${CMAKE_LIBRARY_ARCHITECTURE}")
    string(APPEND mpi_libraries " -Wl,-rpath,${mpi_directory}")
  endif()
endforeach()
foreach(name tutti tutti_coded)
  if(TARGET ${name})
    configure_file(packaging/${name}.pc.in packaging/${name}.pc @ONLY)
    install(FILES ${PROJECT_BINARY_DIR}/packaging/${name}.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
  endif()
endforeach()

if(NOT CMAKE_CROSSCOMPILING AND NOT TUTTI_SANITIZE)
  get_directory_property(modules TUTTI_MODULES)
  add_custom_command(OUTPUT tutti.1 DEPENDS tutti_command ${modules} packaging/manual.cmake packaging/tutti.1.in VERBATIM
    COMMAND ${CMAKE_COMMAND} -DTUTTI=$<TARGET_FILE:tutti_command> -DVERSION=${PROJECT_VERSION}
            -P ${PROJECT_SOURCE_DIR}/packaging/manual.cmake)
  add_custom_target(tutti_manual ALL DEPENDS tutti.1)
  install(FILES ${PROJECT_BINARY_DIR}/tutti.1 DESTINATION ${CMAKE_INSTALL_MANDIR}/man1 COMPONENT shared)
endif()
install(FILES packaging/completion.bash RENAME tutti DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions
        COMPONENT shared)
install(DIRECTORY docs examples DESTINATION ${CMAKE_INSTALL_DOCDIR} COMPONENT shared)
install(FILES LICENSE RENAME copyright DESTINATION ${CMAKE_INSTALL_DOCDIR} COMPONENT shared)

file(RELATIVE_PATH modulefile_to_prefix ${CMAKE_INSTALL_FULL_DATADIR}/modulefiles/tutti ${CMAKE_INSTALL_PREFIX})
foreach(name tutti tutti-preload)
  configure_file(packaging/modulefiles/${name}.in packaging/modulefiles/${name} @ONLY)
  install(FILES ${PROJECT_BINARY_DIR}/packaging/modulefiles/${name} RENAME ${PROJECT_VERSION}
          DESTINATION ${CMAKE_INSTALL_DATADIR}/modulefiles/${name} COMPONENT shared)
endforeach()
install(FILES packaging/modulefiles/cluster.tune packaging/modulefiles/preload.tune
        DESTINATION ${CMAKE_INSTALL_DATADIR}/tutti COMPONENT shared)

if(PROJECT_SOURCE_DIR STREQUAL CMAKE_SOURCE_DIR)
  set(CPACK_GENERATOR DEB)
  set(CPACK_PACKAGE_CONTACT "The tutti developers")
  set(CPACK_PACKAGE_DESCRIPTION "Runs unchanged MPI programs with collectives that suit the racks, the links and the\n"
                                "placement of the job. tutti --version lists the MPIs that it was built for.")
  list(JOIN CPACK_PACKAGE_DESCRIPTION "" CPACK_PACKAGE_DESCRIPTION)
  set(CPACK_STRIP_FILES ON)
  set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
  set(CPACK_DEBIAN_PACKAGE_SECTION science)
  set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
  if(MPI_C_LIBRARIES MATCHES mpich)
    set(CPACK_DEBIAN_PACKAGE_RECOMMENDS "mpich, libmpich-dev")
  else()
    set(CPACK_DEBIAN_PACKAGE_RECOMMENDS "openmpi-bin, libopenmpi-dev")
  endif()
  if(TUTTI_CODED) # without it, apt picks the reference BLAS, which is many times slower
    string(APPEND CPACK_DEBIAN_PACKAGE_RECOMMENDS ", libopenblas0")
  endif()
  include(CPack)
endif()
