# Installs wherry::core with its headers and a CMake package.
include(CMakePackageConfigHelpers)
set(package_dir "${CMAKE_INSTALL_LIBDIR}/cmake/wherry")

install(TARGETS wherry_core EXPORT wherry)
install(EXPORT wherry NAMESPACE wherry:: FILE wherry-targets.cmake DESTINATION "${package_dir}")
install(DIRECTORY src/ "${WHERRY_GENERATED_DIR}/" DESTINATION "${CMAKE_INSTALL_INCLUDEDIR}/wherry"
        FILES_MATCHING PATTERN "*.h" PATTERN python EXCLUDE)

configure_package_config_file(cmake/wherry-config.cmake.in wherry-config.cmake
                              INSTALL_DESTINATION "${package_dir}")
write_basic_package_version_file(wherry-config-version.cmake COMPATIBILITY SameMinorVersion)
install(FILES "${PROJECT_BINARY_DIR}/wherry-config.cmake"
              "${PROJECT_BINARY_DIR}/wherry-config-version.cmake" DESTINATION "${package_dir}")
