cmake_minimum_required(VERSION 3.21...4.0)

# The version is written once, in the Python package.
file(STRINGS python/fastsoftimpute/__init__.py version REGEX "^__version__")
string(REGEX MATCH "[0-9]+\\.[0-9]+\\.[0-9]+" version "${version}")
project(fastsoftimpute VERSION ${version} LANGUAGES CXX)

option(FSI_PYTHON "Build the Python extension" OFF)
option(FSI_TESTS "Build the C++ tests" OFF)
option(FSI_INSTALL "Install the C++ library" ${PROJECT_IS_TOP_LEVEL})
if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Debug, Release, RelWithDebInfo or MinSizeRel" FORCE)
endif()
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)

include(GNUInstallDirs)
include(cmake/flags.cmake)
include(cmake/build_time.cmake)
include(third_party/dependencies.cmake)
find_package(Threads REQUIRED)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS cpp/src/*.cpp)
add_library(fastsoftimpute ${sources})
add_library(fastsoftimpute::fastsoftimpute ALIAS fastsoftimpute)
target_compile_features(fastsoftimpute PUBLIC cxx_std_20)
target_include_directories(fastsoftimpute
  PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/cpp/include>
         $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>
  PRIVATE cpp/src)
target_link_libraries(fastsoftimpute PRIVATE Threads::Threads)
set_target_properties(fastsoftimpute PROPERTIES
  POSITION_INDEPENDENT_CODE ON
  VERSION ${PROJECT_VERSION}
  SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR}
  VISIBILITY_INLINES_HIDDEN ON
  WINDOWS_EXPORT_ALL_SYMBOLS ON)
if(BUILD_SHARED_LIBS)
  set_target_properties(fastsoftimpute PROPERTIES CXX_VISIBILITY_PRESET default)
else()
  set_target_properties(fastsoftimpute PROPERTIES CXX_VISIBILITY_PRESET hidden)
endif()
fsi_use_common_flags(fastsoftimpute)
fsi_use_eigen_and_spectra(fastsoftimpute)
fsi_set_kernel_flags(cpp/src/kernels)
fsi_precompile_headers(fastsoftimpute EXCEPT cpp/src/kernels)

if(FSI_INSTALL)
  include(cmake/install.cmake)
endif()

if(FSI_PYTHON)
  find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)
  find_package(pybind11 CONFIG REQUIRED)
  file(GLOB bindings CONFIGURE_DEPENDS cpp/bindings/*.cpp)
  set(names ${bindings})
  list(FILTER names EXCLUDE REGEX "/module\\.cpp$")
  list(TRANSFORM names REPLACE "^.*/(.*)\\.cpp$" "FSI_BINDING(\\1)")
  list(JOIN names " " names)
  set_source_files_properties(cpp/bindings/module.cpp PROPERTIES
    COMPILE_DEFINITIONS "FSI_BINDINGS=${names}")
  # The bindings only convert, so they are built for size, which also compiles soonest.
  pybind11_add_module(_core NO_EXTRAS ${bindings})
  target_include_directories(_core PRIVATE cpp/src)
  target_link_libraries(_core PRIVATE fastsoftimpute pybind11::opt_size)
  fsi_use_common_flags(_core)
  fsi_compile_together(_core)
  install(TARGETS _core DESTINATION fastsoftimpute COMPONENT python EXCLUDE_FROM_ALL)
  include(third_party/pybind11_license.cmake)
endif()

if(FSI_TESTS)
  enable_testing()
  add_subdirectory(cpp/tests)
endif()
