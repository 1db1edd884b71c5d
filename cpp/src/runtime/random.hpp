// Random numbers by position, so that they depend on neither the threads nor the standard library.
#pragma once

#include <cstdint>

namespace fastsoftimpute::detail {

class Random {
public:
    explicit Random(std::uint64_t seed) : key_(mix(seed)) {}

    // An independent stream.
    Random next() { return Random(key_ = mix(key_ + 1)); }

    // Uniform on [−1, 1).
    double at(std::int64_t position) const {
        const auto bits = mix(key_ + static_cast<std::uint64_t>(position) * 0x9e3779b97f4a7c15U);
        return static_cast<double>(static_cast<std::int64_t>(bits)) * 0x1p-63;
    }

private:
    // The finaliser of SplitMix64.
    static std::uint64_t mix(std::uint64_t z) {
        z = (z ^ (z >> 30U)) * 0xbf58476d1ce4e5b9U;
        z = (z ^ (z >> 27U)) * 0x94d049bb133111ebU;
        return z ^ (z >> 31U);
    }

    std::uint64_t key_;
};

}  // namespace fastsoftimpute::detail
