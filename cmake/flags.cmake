# Compiler flags. Nothing depends on the building machine's processor: the widest kernels that can
# run are chosen at run time.
include(CheckCXXSourceCompiles)

function(fsi_use_common_flags target)
  if(MSVC)
    target_compile_options(${target} PRIVATE /W3 /utf-8 /bigobj /permissive- /fp:precise)
    target_compile_definitions(${target} PRIVATE NOMINMAX _CRT_SECURE_NO_WARNINGS)
  else()
    # NaN marks a gap and the certificate bounds rounding, so a host's -ffast-math is undone.
    target_compile_options(${target} PRIVATE -Wall -Wextra -fno-fast-math -fno-math-errno)
  endif()
endfunction()

# One file for each instruction set. Those for x86-64 are empty on any other processor.
function(fsi_set_kernel_flags folder)
  if(NOT MSVC)
    # The kernels are vectorised by hand; the compiler's own attempts on their addresses slow them.
    set(baseline -ffp-contract=fast -fno-tree-vectorize -fno-tree-slp-vectorize)
    set(avx2 ${baseline} -mavx2 -mfma)
    set(avx512 ${avx2} -mavx512f -mavx512vl -mavx512dq -mavx512bw)
    set(avx512_bf16 ${avx512} -mavx512bf16)
  else()
    if(CMAKE_CXX_COMPILER_ID STREQUAL "Clang")
      set(baseline /clang:-ffp-contract=fast)
    else()
      set(baseline /fp:contract)
    endif()
    set(avx2 ${baseline} /arch:AVX2)
    set(avx512 ${baseline} /arch:AVX512)
  endif()
  set_source_files_properties(${folder}/baseline.cpp PROPERTIES COMPILE_OPTIONS "${baseline}")

  # The compiler is asked, since CMAKE_SYSTEM_PROCESSOR names the host in some cross builds.
  check_cxx_source_compiles("
    #if !defined(__x86_64__) && !defined(_M_X64)
    #error
    #endif
    int main() {}" FSI_X86_64)
  if(FSI_X86_64)
    foreach(level avx2 avx512 avx512_bf16)
      set_source_files_properties(${folder}/${level}.cpp PROPERTIES COMPILE_OPTIONS "${${level}}")
    endforeach()
  endif()
endfunction()
