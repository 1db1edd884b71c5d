// The eigensolver, and what Lanczos claims about a largest eigenvalue.
#include <doctest/doctest.h>

#include "certificate/lanczos.hpp"
#include "runtime/random.hpp"

namespace fastsoftimpute::detail {
namespace {

// H diag(values) H, for a random reflection H.
Small with_eigenvalues(const Vector& values) {
    const Random random(1);
    const Index n = values.size();
    const Vector v = Vector::NullaryExpr(n, [&](Index i) { return random.at(i); }).normalized();
    const Vector w = 2 * values.cwiseProduct(v) - 2 * v.dot(values.cwiseProduct(v)) * v;
    return Small::NullaryExpr(n, n, [&](Index i, Index j) {
        return (i == j ? values[i] : 0) - v[i] * w[j] - w[i] * v[j];
    });
}

TEST_CASE("the eigensystem of spread, tied, graded and zero spectra") {
    Team team(2);
    for (const KernelSet* level : {&baseline_kernels, &chosen_kernels()}) {
        const Context context{team, *level};
        for (const Index n : {1, 2, 3, 16, 17, 50}) {
            const Vector spread = Vector::LinSpaced(n, 3, -1);
            const Vector tied = spread.array().round();
            const Vector graded = (20 * spread).array().exp();
            for (const Vector& values :
                 {spread, tied, graded, Vector(1e-200 * spread), Vector(0 * spread)}) {
                const Small a = with_eigenvalues(values);
                const double error = 1e-13 * values.cwiseAbs().maxCoeff();
                const auto [found, v] = eigensystem(context, a);
                CHECK((found - values).cwiseAbs().maxCoeff() <= error);
                CHECK((a.lazyProduct(v) - v * found.asDiagonal()).cwiseAbs().maxCoeff() <= error);
                CHECK(v.transpose().lazyProduct(v).isIdentity(1e-13));
                CHECK(std::abs(top_eigenvalue(context, a) - values[0]) <= error);
            }
        }
    }
}

// Runs on diag(values) until the level 1 is proved or refuted.
Lanczos<double> decided(const Vector& values, double risk, std::uint64_t seed) {
    Team team(1);
    const Random random(seed);
    constexpr Index width = Lanczos<double>::width;
    Lanczos<double> lanczos(
        tabulate<double>(team, values.size(), width, width,
                         [&](Index j, Index t) { return random.at(j * width + t); }),
        1, risk);
    while (!lanczos.proves(1) && !lanczos.refutes()) {
        lanczos.step([&](const Block<double>& x, Block<double>& out) {
            out = scale_rows(team, x, width, values);
        });
    }
    return lanczos;
}

TEST_CASE("Lanczos proves a true bound, and refutes a false one with a vector") {
    Vector values = Vector::LinSpaced(60, 0.98, 0);
    const Lanczos<double> below = decided(values, 1e-6, 0);
    CHECK(below.proves(1));
    CHECK_FALSE(below.proves(0.979));
    CHECK(below.top_ritz_value() <= 0.98 + 1e-12);

    values[0] = 1.001;
    const Lanczos<double> above = decided(values, 1e-6, 0);
    CHECK_FALSE(above.proves(1));
    const Vector x = above.counterexample();
    CHECK(x.dot(values.cwiseProduct(x)) >= 1);
}

// A lone value at the level, far above the rest, is where the bound on the risk is sharpest.
TEST_CASE("false proofs are no more frequent than the risk") {
    Vector values = Vector::LinSpaced(12, 0.5, 0);
    values[0] = 1 + 1e-9;
    int wrong = 0;
    for (std::uint64_t seed = 0; seed < 400; ++seed)
        wrong += decided(values, 0.05, seed).proves(1) ? 1 : 0;
    CHECK(wrong <= 20);
}

}  // namespace
}  // namespace fastsoftimpute::detail
