// The bfloat16 kernels, against plain loops in float64.
#include <doctest/doctest.h>

#include "data/csr.hpp"
#include "linalg/packing.hpp"
#include "runtime/random.hpp"

namespace fastsoftimpute::detail {
namespace {

constexpr Index rows = 41, cols = 53;

// Only the first dimensions are large, so that splitting them shows.
Block<float> factor(Team& team, Index count, Index width, std::uint64_t seed) {
    const Random random(seed);
    return tabulate<float>(team, count, width, width, [&](Index i, Index t) {
        return random.at(i * width + t) * (t < split_dimensions ? 1 : 0.02);
    });
}

Small to_small(const Block<float>& x) { return x.view(x.width()).cast<double>(); }

// Row i has i entries, so that rows end at every place in a batch.
struct Example {
    Team team{1};
    Context context{team, chosen_kernels()};
    const BfloatKernels<float>* kernels = context.kernels<float>().bfloat;
    Block<float> a, b;
    Small fitted;
    Small weights = Small::Zero(rows, cols);
    Csr<float> x{rows, cols};

    explicit Example(Index width)
        : a(factor(team, rows, width, 1)),
          b(factor(team, cols, width, 2)),
          fitted(to_small(a) * to_small(b).transpose()) {
        x.reserve(rows * (rows - 1) / 2, true);
        x.starts[0] = 0;
        for (Index i = 0; i < rows; ++i) {
            x.starts[i + 1] = x.starts[i] + i;
            for (Index e = x.starts[i]; e < x.starts[i + 1]; ++e) {
                const Index j = (e * 7) % cols;
                x.index[e] = static_cast<std::int32_t>(j);
                x.values[e] = static_cast<float>(fitted(i, j) + 0.01);
                x.weights[e] = static_cast<float>(1 + e % 3);
                weights(i, j) = x.weights[e];
            }
        }
    }

    Pass<float> pass(const Buffer<float>& pairs) const {
        Entries<float> entries{};
        entries.starts = x.starts.data();
        entries.index = x.index.data();
        entries.values = x.values.data();
        entries.weights = x.weights.data();
        return {entries, 0, rows, a.width(), pairs.data()};
    }
};

double error(const Small& found, const Small& exact) {
    return (found - exact).norm() / exact.norm();
}

bool absent() { return chosen_kernels().floats.bfloat == nullptr; }

TEST_CASE("the gradient and the curvature at every width") {
    if (absent()) return;
    for (Index width = 16; width <= 176; width += 16) {
        for (const Precision precision : {Precision::half, Precision::split}) {
            CAPTURE(width);
            const Example e(width);
            const Index stride = packed_stride<float>(width, precision);
            const Buffer<float> pairs = packed(e.context, e.b, stride);

            // Every residual is 0.01, beside fitted values of about 1.
            Block<float> slopes(rows, width);
            const double loss = e.kernels->gradient(e.pass(pairs), stride, e.a[0], slopes[0]);
            const Small exact = 0.01 * e.weights * to_small(e.b);
            const double allowed = precision == Precision::split ? 0.005 : 0.5;
            CHECK(error(to_small(slopes), exact) < allowed);
            CHECK(error(to_small(slopes).rightCols(8), exact.rightCols(8)) < allowed);
            CHECK(std::abs(loss / (1e-4 * e.weights.sum()) - 1) < allowed);

            Eigen::VectorXf bends = Eigen::VectorXf::Zero(rows);
            e.kernels->curvature(e.pass(pairs), stride, e.a[0], bends.data(), 100, 0);
            CHECK(error(bends.cast<double>(),
                        e.weights.cwiseProduct(e.fitted.cwiseAbs2()).rowwise().sum()) < 0.01);
        }
    }
}

TEST_CASE("a product of interleaved rows, of which there are an odd number") {
    if (absent()) return;
    const Example e(48);
    const Block<float> pairs = interleaved(e.context, e.a);
    Block<float> out(48, 48);
    e.kernels->product({pairs[0], 1, 48, pairs[0], 48, out[0], 48, 48, 48, pairs.rows(), false});
    const Small exact = to_small(e.a).transpose() * to_small(e.a);
    CHECK(error(to_small(out), exact) < 0.01);
    CHECK(error(to_small(out).bottomRightCorner(9, 9), exact.bottomRightCorner(9, 9)) < 0.01);
}

}  // namespace
}  // namespace fastsoftimpute::detail
