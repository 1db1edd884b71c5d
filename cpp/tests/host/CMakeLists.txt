# An awkward host: it takes the static library by add_subdirectory, builds everything with
# -ffast-math, and has an Eigen of its own (HOST_EIGEN) with another alignment.
cmake_minimum_required(VERSION 3.21)
project(host LANGUAGES CXX)

add_compile_options(-ffast-math)
add_subdirectory(../../.. fastsoftimpute)
add_subdirectory(../../../examples/cpp example)

add_executable(host host.cpp)
target_include_directories(host SYSTEM PRIVATE ${HOST_EIGEN})
target_compile_definitions(host PRIVATE EIGEN_MAX_ALIGN_BYTES=64)
target_link_libraries(host PRIVATE fastsoftimpute::fastsoftimpute)

enable_testing()
add_test(NAME host COMMAND host)
