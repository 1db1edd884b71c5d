# cmake -S benchmarks/cpp -B build/benchmarks -DCMAKE_BUILD_TYPE=Release
# cmake --build build/benchmarks
cmake_minimum_required(VERSION 3.21...4.0)
project(fastsoftimpute_benchmarks LANGUAGES CXX)

add_subdirectory(../.. fastsoftimpute)
add_executable(time_solve time_solve.cpp)
target_link_libraries(time_solve PRIVATE fastsoftimpute::fastsoftimpute)
