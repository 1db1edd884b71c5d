cmake_minimum_required(VERSION 3.21)
project(complete_ratings LANGUAGES CXX)

if(NOT TARGET fastsoftimpute::fastsoftimpute)
  find_package(fastsoftimpute 0.1 REQUIRED)
endif()

add_executable(complete_ratings complete_ratings.cpp)
target_link_libraries(complete_ratings PRIVATE fastsoftimpute::fastsoftimpute)
