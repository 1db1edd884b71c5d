add_library(test_support OBJECT main.cpp problems.cpp)
target_include_directories(test_support SYSTEM PUBLIC ${FSI_DOCTEST_INCLUDE_DIR})
target_include_directories(test_support PUBLIC ${PROJECT_SOURCE_DIR}/cpp/src)
target_link_libraries(test_support PUBLIC fastsoftimpute Threads::Threads)
set(targets test_support)

# One program a file, since allocation_test replaces operator new.
file(GLOB files CONFIGURE_DEPENDS *_test.cpp)
foreach(file ${files})
  get_filename_component(name ${file} NAME_WE)
  add_executable(${name} ${file})
  target_link_libraries(${name} PRIVATE test_support)
  add_test(NAME ${name} COMMAND ${name})
  set_tests_properties(${name} PROPERTIES TIMEOUT 900)
  list(APPEND targets ${name})
endforeach()

fsi_use_eigen_and_spectra(bfloat_test)
fsi_use_eigen_and_spectra(linalg_test)

foreach(target ${targets})
  fsi_use_common_flags(${target})
  set_target_properties(${target} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
  if(NOT MSVC)
    target_compile_options(${target} PRIVATE -O0)  # The time goes into the library, not the tests.
  endif()
endforeach()

# These are built by projects of their own. Here they only enter compile_commands.json.
file(GLOB programs host/*.cpp ${PROJECT_SOURCE_DIR}/examples/cpp/*.cpp
                   ${PROJECT_SOURCE_DIR}/benchmarks/cpp/*.cpp)
add_library(hosts OBJECT EXCLUDE_FROM_ALL ${programs})
target_include_directories(hosts SYSTEM PRIVATE ${FSI_EIGEN_INCLUDE_DIR})
target_link_libraries(hosts PRIVATE fastsoftimpute)

if(CMAKE_NM AND CMAKE_EXECUTABLE_FORMAT STREQUAL "ELF")
  add_test(NAME symbols
    COMMAND ${CMAKE_COMMAND} -DNM=${CMAKE_NM} "-DOBJECTS=$<TARGET_OBJECTS:fastsoftimpute>"
            -P ${CMAKE_CURRENT_SOURCE_DIR}/symbols.cmake)
endif()

add_test(NAME fetch
  COMMAND ${CMAKE_COMMAND} -DSOURCE=${PROJECT_SOURCE_DIR} -DWORK=${CMAKE_CURRENT_BINARY_DIR}/fetch
          "-DGENERATOR=${CMAKE_GENERATOR}" -P ${CMAKE_CURRENT_SOURCE_DIR}/fetch.cmake)
set_tests_properties(fetch PROPERTIES SKIP_REGULAR_EXPRESSION "git is not installed")

if(FSI_INSTALL AND NOT CMAKE_CROSSCOMPILING)
  set(prefix ${CMAKE_CURRENT_BINARY_DIR}/prefix)
  set(example ${PROJECT_SOURCE_DIR}/examples/cpp)
  add_test(NAME install
    COMMAND ${CMAKE_COMMAND} --install ${PROJECT_BINARY_DIR} --config $<CONFIG> --prefix ${prefix})
  add_test(NAME installed_example
    COMMAND ${CMAKE_CTEST_COMMAND} --build-and-test ${example} ${CMAKE_CURRENT_BINARY_DIR}/example
            --build-generator ${CMAKE_GENERATOR} --build-config $<CONFIG>
            --build-options -DCMAKE_PREFIX_PATH=${prefix} -DCMAKE_CXX_COMPILER=${CMAKE_CXX_COMPILER}
                            "-DCMAKE_CXX_FLAGS=${CMAKE_CXX_FLAGS}"
            --test-command complete_ratings ${example}/ratings.txt 1 2)
  set_tests_properties(install PROPERTIES FIXTURES_SETUP installed)
  # The ratings are 3 + a[row] b[col], and the cell left out is 4.5.
  set_tests_properties(installed_example PROPERTIES FIXTURES_REQUIRED installed
    PASS_REGULAR_EXPRESSION "prediction 4\\.[45]" FAIL_REGULAR_EXPRESSION "Sanitizer")
endif()
