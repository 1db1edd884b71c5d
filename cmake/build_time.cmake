# Most of a file's compile time goes into the headers that it shares with the others, so these are
# compiled once. A compiler cache, and the tools that read compile_commands.json, need each file to
# stand alone.
if(CMAKE_CXX_COMPILER_LAUNCHER OR CMAKE_EXPORT_COMPILE_COMMANDS)
  set(fsi_share_compilation OFF)
else()
  set(fsi_share_compilation ON)
endif()

# The files in the folder EXCEPT are left alone, since they have instruction sets of their own.
function(fsi_precompile_headers target)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" EXCEPT "")
  if(fsi_share_compilation)
    target_precompile_headers(${target} PRIVATE
      <Eigen/Core> <algorithm> <chrono> <functional> <memory> <numeric> <optional> <span> <sstream>)
    file(GLOB_RECURSE alone ${arg_EXCEPT}/*.cpp)
    set_source_files_properties(${alone} PROPERTIES SKIP_PRECOMPILE_HEADERS ON)
  endif()
endfunction()

# The target's files become one, so even their private names must differ.
function(fsi_compile_together target)
  set_target_properties(${target} PROPERTIES
    UNITY_BUILD ${fsi_share_compilation} UNITY_BUILD_BATCH_SIZE 0)
endfunction()
