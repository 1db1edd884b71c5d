cmake_minimum_required(VERSION 3.21)
project(fastsoftimpute VERSION 0.1.0 LANGUAGES CXX)

option(FSI_PYTHON "Build the Python extension" ${SKBUILD})
if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()

include(third_party/dependencies.cmake)
find_package(Threads REQUIRED)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS cpp/src/*.cpp)
add_library(fastsoftimpute ${sources})
add_library(fastsoftimpute::fastsoftimpute ALIAS fastsoftimpute)
target_compile_features(fastsoftimpute PUBLIC cxx_std_20)
target_include_directories(fastsoftimpute PUBLIC cpp/include PRIVATE cpp/src)
target_include_directories(fastsoftimpute SYSTEM PRIVATE ${FSI_EIGEN_INCLUDE_DIR} ${FSI_SPECTRA_INCLUDE_DIR})
target_link_libraries(fastsoftimpute PRIVATE Threads::Threads)
target_compile_options(fastsoftimpute PRIVATE -Wall -Wextra -fno-math-errno)
set_target_properties(fastsoftimpute PROPERTIES POSITION_INDEPENDENT_CODE ON)

# Each level's file is empty off x86-64. The kernels rely on fused multiply-add where it exists.
set_source_files_properties(cpp/src/kernels/baseline.cpp PROPERTIES COMPILE_OPTIONS "-ffp-contract=fast")
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  set_source_files_properties(cpp/src/kernels/avx2.cpp PROPERTIES COMPILE_OPTIONS "-ffp-contract=fast;-mavx2;-mfma")
  set_source_files_properties(cpp/src/kernels/avx512.cpp PROPERTIES COMPILE_OPTIONS
    "-ffp-contract=fast;-mavx2;-mfma;-mavx512f;-mavx512vl;-mavx512dq;-mavx512bw")
endif()

if(FSI_PYTHON)
  find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)
  find_package(pybind11 CONFIG REQUIRED)
  file(GLOB bindings CONFIGURE_DEPENDS cpp/bindings/*.cpp)
  pybind11_add_module(_core NO_EXTRAS ${bindings})
  target_include_directories(_core PRIVATE cpp/src)
  target_link_libraries(_core PRIVATE fastsoftimpute)
  install(TARGETS _core DESTINATION fastsoftimpute)
endif()
