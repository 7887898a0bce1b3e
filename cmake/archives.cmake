# `cpack` in the build folder makes a .tar.gz that unpacks anywhere, and `cpack -G DEB` a Debian package.
install(FILES docs/tm.1 DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)
install(FILES README.md CHANGELOG.md LICENSE TYPE DOC)
install(DIRECTORY docs TYPE DOC FILES_MATCHING PATTERN "*.md" PATTERN "*.svg")

set(CPACK_PACKAGE_NAME tm-backend)
set(CPACK_PACKAGE_VENDOR "The tm-backend authors")
set(CPACK_PACKAGE_CONTACT ${CPACK_PACKAGE_VENDOR} CACHE STRING "The maintainer that the Debian package names")
set(CPACK_PACKAGE_FILE_NAME ${CPACK_PACKAGE_NAME}-${PROJECT_VERSION}-linux-${CMAKE_SYSTEM_PROCESSOR})
set(CPACK_PACKAGE_DESCRIPTION "A loader, backends, a llama.cpp plugin, a conformance suite and their headers.
A GPU backend opens its vendor's driver only when a device is asked for.")
set(CPACK_GENERATOR TGZ)
set(CPACK_STRIP_FILES ON)
set(CPACK_VERBATIM_VARIABLES ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION libs)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS_POLICY ">=")
# `git archive` makes the source archive. CPack's would take in build folders and downloads.
set(CPACK_SOURCE_GENERATOR "")
include(CPack)
