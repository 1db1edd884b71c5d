# Of the symbols that two objects share, the linker keeps one. So no object may share Eigen's or
# Spectra's names with a host, and an object built for wide vectors may share no code at all: its
# copy of an inline function could be the one that runs on a processor without them.
list(FILTER OBJECTS INCLUDE REGEX "\\.cpp\\.o$")  # CMake lists the precompiled header too.
set(kernel_objects 0)
foreach(object ${OBJECTS})
  execute_process(COMMAND ${NM} --defined-only --extern-only ${object}
                  OUTPUT_VARIABLE symbols ERROR_QUIET COMMAND_ERROR_IS_FATAL ANY)
  if(symbols MATCHES "[^\n]*(5Eigen|7Spectra)[^\n]*")
    message(SEND_ERROR "${object} defines a name that a host may define too: ${CMAKE_MATCH_0}")
  endif()
  if(object MATCHES "kernels/avx[0-9]+\\.cpp")
    math(EXPR kernel_objects "${kernel_objects} + 1")
    string(REGEX MATCHALL " W [^\n]*" shared "${symbols}")
    if(shared)
      string(REPLACE ";" "\n" shared "${shared}")
      message(SEND_ERROR "${object} defines functions that other objects may share:\n${shared}")
    endif()
  endif()
endforeach()
if(NOT kernel_objects EQUAL 2)
  message(SEND_ERROR "Expected the objects of two kernel levels, but found ${kernel_objects}")
endif()
