// Seeded problems, and references that share no code with the library.
#pragma once

#include <cstdint>
#include <stdexcept>
#include <string>
#include <vector>

#include "fastsoftimpute/fastsoftimpute.hpp"

namespace fastsoftimpute::tests {

struct Entries {
    Index m = 0, n = 0;
    std::vector<std::int32_t> rows = {}, cols = {};
    std::vector<double> values = {};

    void add(Index row, Index col, double value);
    Observed observed(int threads = 0) const;
    // Rows [begin, end), numbered from 0.
    Entries slice(Index begin, Index end) const;
};

// A matrix of rank 3 plus noise, with each cell observed with probability `density`.
Entries noisy_low_rank(Index m, Index n, double density);

// Every cell of the matrix that has these singular values, and cosines as its singular vectors.
Entries with_spectrum(Index m, Index n, const std::vector<double>& singular_values);

// The problem at a fraction of λ_max.
Problem problem_at(const Entries& entries, double fraction);

double value_at(const Model& model, Index row, Index col);

struct Bounds {
    double objective;  // Of the model.
    double dual;       // At most the minimum.
};

// For the nuclear-norm problem without offsets or weights.
Bounds bounds_of(const Entries& entries, double lambda, const Model& model);

bool same_bits(const Model& a, const Model& b);

// An exception that the library cannot have thrown itself.
struct Interruption : std::runtime_error {
    Interruption() : std::runtime_error("interruption") {}
};

// Whether the call throws an Error whose message holds `text`.
template <class Error, class Call>
bool refuses(const std::string& text, const Call& call) {
    try {
        call();
    } catch (const Error& error) {
        return std::string(error.what()).find(text) != std::string::npos;
    }
    return false;
}

}  // namespace fastsoftimpute::tests
