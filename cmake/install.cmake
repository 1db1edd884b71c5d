# The component "library": the library, its headers, its licences and what find_package reads.
include(CMakePackageConfigHelpers)

set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME library)
set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/fastsoftimpute)

install(TARGETS fastsoftimpute EXPORT fastsoftimpute-targets)
install(DIRECTORY cpp/include/fastsoftimpute TYPE INCLUDE)
install(EXPORT fastsoftimpute-targets NAMESPACE fastsoftimpute:: DESTINATION ${package_folder})
# Before 1.0, a new minor version may change the interface.
write_basic_package_version_file(fastsoftimpute-config-version.cmake COMPATIBILITY SameMajorVersion)
install(FILES cmake/fastsoftimpute-config.cmake
              ${PROJECT_BINARY_DIR}/fastsoftimpute-config-version.cmake
        DESTINATION ${package_folder})
install(FILES LICENSE NOTICE DESTINATION ${CMAKE_INSTALL_DATADIR}/doc/fastsoftimpute)
