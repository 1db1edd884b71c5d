# Tests fsi_provide against a repository made here. The fetch from Debian is replaced by one that
# fails, so nothing is asked of the network.
find_program(git git)
if(NOT git)
  message(FATAL_ERROR "git is not installed")
endif()
foreach(name GIT_DIR GIT_WORK_TREE GIT_INDEX_FILE FSI_FETCH_TIMEOUT)
  unset(ENV{${name}})
endforeach()

function(run_git)
  execute_process(COMMAND ${git} -c user.name=test -c user.email= -c commit.gpgsign=false ${ARGN}
                  WORKING_DIRECTORY ${WORK}/upstream OUTPUT_VARIABLE printed ERROR_QUIET
                  OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
  set(printed ${printed} PARENT_SCOPE)
endfunction()

# Configures the probe, whose output must match `pattern`. A run of blanks counts as one.
function(expect case pattern)
  execute_process(COMMAND ${CMAKE_COMMAND} -S ${WORK}/probe -B ${WORK}/${case} -G ${GENERATOR}
                          -DSOURCE=${SOURCE} -DCOMMIT=${pinned} ${ARGN}
                  OUTPUT_VARIABLE output ERROR_VARIABLE output)
  string(REGEX REPLACE "[ \n]+" " " output "${output}")
  if(NOT output MATCHES "${pattern}")
    message(SEND_ERROR "${case}: expected '${pattern}' in: ${output}")
  endif()
endfunction()

file(REMOVE_RECURSE ${WORK})
file(WRITE ${WORK}/installed/include/probe/probe.h "installed")
file(WRITE ${WORK}/upstream/include/probe/probe.h "pinned")
run_git(init)
run_git(add .)
run_git(commit -m pinned)
run_git(rev-parse HEAD)
set(pinned ${printed})
file(WRITE ${WORK}/upstream/include/probe/probe.h "later")
run_git(commit -am later)

file(WRITE ${WORK}/probe/CMakeLists.txt [[
cmake_minimum_required(VERSION 3.21)
project(probe NONE)
include(${SOURCE}/third_party/provide.cmake)
function(fsi_fetch_debian folder package)
  if(MEANWHILE_APPEARS)
    file(COPY ${MEANWHILE_APPEARS}/ DESTINATION ${REPOSITORY})
  endif()
  fsi_fetch_step(10 ${CMAKE_COMMAND} -E false)
endfunction()
fsi_provide(Probe NEEDS "1.0" HEADER probe/probe.h REPOSITORY ${REPOSITORY} COMMIT ${COMMIT}
            DEBIAN libprobe-dev CONDA probe)
file(READ ${FSI_PROBE_INCLUDE_DIR}/probe/probe.h header)
message(STATUS "header: ${header}")
]])

expect(prefers_installed "header: installed"
       -DREPOSITORY=${WORK}/upstream -DCMAKE_PREFIX_PATH=${WORK}/installed)
expect(takes_the_pin "header: pinned" -DREPOSITORY=${WORK}/upstream)
expect(says_what_to_install "needs Probe 1.0.*libprobe-dev.*ls-remote" -DREPOSITORY=${WORK}/absent)
expect(refuses_a_wrong_folder "does not hold probe/probe.h" -DFSI_PROBE_INCLUDE_DIR=${WORK})
expect(tries_again "debian.*header: pinned"
       -DREPOSITORY=${WORK}/late -DMEANWHILE_APPEARS=${WORK}/upstream)
expect(takes_a_mirror "header: pinned"
       -DREPOSITORY=${WORK}/absent -DFSI_PROBE_REPOSITORY=${WORK}/upstream)
expect(fetches_nothing_if_told "was not fetched" -DREPOSITORY=${WORK}/upstream -DFSI_FETCH_TIMEOUT=0)
expect(refuses_a_wrong_timeout "not a number of seconds" -DFSI_FETCH_TIMEOUT=soon)

set(ENV{FSI_PROBE_REPOSITORY} ${WORK}/upstream)
expect(takes_a_mirror_from_the_environment "header: pinned" -DREPOSITORY=${WORK}/absent)
set(ENV{FSI_PROBE_INCLUDE_DIR} ${WORK}/installed/include)
expect(takes_a_folder_from_the_environment "header: installed" -DREPOSITORY=${WORK}/absent)
