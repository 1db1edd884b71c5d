// The choice of kernels at run time.
#include <cstdlib>
#include <stdexcept>
#include <string>
#include <vector>

#include "fastsoftimpute/solve.hpp"
#include "kernels/kernels.hpp"

#if defined(FASTSOFTIMPUTE_X86) && defined(_MSC_VER)
#include <immintrin.h>
#include <intrin.h>
#endif

namespace fastsoftimpute {
namespace {

using detail::Level;

std::vector<Level> find_levels() {
    std::vector<Level> found;
#ifdef FASTSOFTIMPUTE_X86
#ifdef _MSC_VER
    int basic[4];
    int extended[4];
    __cpuid(basic, 1);
    __cpuidex(extended, 7, 0);
    const auto has = [](unsigned long long bits, unsigned mask) { return (bits & mask) == mask; };
    // FMA, OSXSAVE and AVX; then AVX2, or AVX-512 F, DQ, BW and VL, and that the system saves them.
    const bool avx2 = has(basic[2], 0x18001000) && has(extended[1], 0x20) && has(_xgetbv(0), 0x6);
    const bool avx512 = avx2 && has(extended[1], 0xc0030000) && has(_xgetbv(0), 0xe6);
#else
    const bool avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
    const bool avx512 = avx2 && __builtin_cpu_supports("avx512f") &&
                        __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512bw") &&
                        __builtin_cpu_supports("avx512vl");
#endif
#ifdef FASTSOFTIMPUTE_BFLOAT
    static detail::KernelSet with_bfloat = detail::avx512_kernels;
    with_bfloat.floats.bfloat = &detail::avx512_bfloat_kernels;
    // These instructions are known to be as quick as float32's only on AMD's processors.
    found.push_back({"avx512_bf16", &with_bfloat,
                     avx512 && __builtin_cpu_supports("avx512bf16") && __builtin_cpu_is("amd")});
#endif
    found.push_back({"avx512", &detail::avx512_kernels, avx512});
    found.push_back({"avx2", &detail::avx2_kernels, avx2});
#endif
    found.push_back({"baseline", &detail::baseline_kernels, true});
    return found;
}

Level chosen_level() {
    // NOLINTNEXTLINE(concurrency-mt-unsafe): the library never writes the environment.
    const char* asked = std::getenv("FASTSOFTIMPUTE_KERNELS");
    std::string names;
    for (const Level& level : detail::all_levels()) {
        if (!level.suits) continue;
        if (asked == nullptr || *asked == '\0' || std::string(level.name) == asked) return level;
        names.append(names.empty() ? "" : ", ").append(level.name);
    }
    throw std::invalid_argument("FASTSOFTIMPUTE_KERNELS is '" + std::string(asked ? asked : "") +
                                "', but this processor has: " + names);
}

}  // namespace

std::span<const Level> detail::all_levels() {
    static const std::vector<Level> levels = find_levels();
    return levels;
}

const detail::KernelSet& detail::chosen_kernels() { return *chosen_level().kernels; }

std::string kernel_level() { return chosen_level().name; }

std::vector<std::string> kernel_levels() {
    std::vector<std::string> names;
    for (const Level& level : detail::all_levels()) {
        if (level.suits) names.emplace_back(level.name);
    }
    return names;
}

}  // namespace fastsoftimpute
