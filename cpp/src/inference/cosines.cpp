#include "inference/cosines.hpp"

#include <algorithm>
#include <limits>
#include <stdexcept>

namespace fastsoftimpute {
namespace {

constexpr Index panel = 48;  // three vectors at the widest level, as in the product's register tile
constexpr double largest_byte = 127;

double inverse_or_zero(double x) { return x > 0 ? 1 / x : 0; }

struct Rounding {
    double norm, step, error;
};

// Writes row = norm · (step · out + e), with |out_t| ≤ largest and ‖e‖ = error.
template <class T, class Whole>
Rounding round_direction(const T* row, Index size, double largest, Whole* out) {
    const double norm = detail::length_of(row, size);
    if (!std::isfinite(norm)) throw std::invalid_argument("factors must be finite");
    T most = 0;
    for (Index t = 0; t < size; ++t) most = std::max(most, std::abs(row[t]));
    const double per_step = largest * inverse_or_zero(most);
    double squares = 0;
    for (Index t = 0; t < size; ++t) {
        const double steps = row[t] * per_step;
        out[t] = static_cast<Whole>(steps + std::copysign(0.5, steps));
        squares += (steps - out[t]) * (steps - out[t]);
    }
    const double step = most / largest * inverse_or_zero(norm);
    return {norm, step, step * std::sqrt(squares)};
}

}  // namespace

Sketch::Sketch(const ColumnFactors& right) {
    const auto round_rows = [this](const auto& view) {
        rank = view.cols;
        bytes.resize(view.rows * rank);
        for (Index j = 0; j < view.rows; ++j) {
            const auto [norm, step, error] =
                round_direction(view.data + j * rank, rank, largest_byte, bytes.data() + j * rank);
            norms.push_back(norm);
            steps.push_back(static_cast<float>(step));
            errors.push_back(static_cast<float>(error));
        }
    };
    std::visit(round_rows, right);
}

namespace detail {

Cosines::Cosines(const ColumnFactors& right, const Sketch* sketch) : sketch_(sketch) {
    const auto prepare = [this](const auto& view) {
        rank_ = view.cols;
        width_ = (view.rows + panel - 1) / panel * panel;
        if (sketch_ == nullptr) {
            packed_ = Buffer<float>(rank_ * width_, 0);
        } else if (sketch_->rank == rank_ && std::ssize(sketch_->norms) <= view.rows) {
            norms_ = sketch_->norms;
        } else {
            throw std::invalid_argument("the sketch is of other factors");
        }
        for (Index j = std::ssize(norms_); j < view.rows; ++j) {
            const auto* row = view.data + j * rank_;
            norms_.push_back(length_of(row, rank_));
            if (sketch_ != nullptr) continue;
            const double inverse = inverse_or_zero(norms_.back());
            const Index first = j / panel * panel * rank_ + j % panel;
            for (Index t = 0; t < rank_; ++t)
                packed_[first + t * panel] = static_cast<float>(row[t] * inverse);
        }
    };
    std::visit(prepare, right);
}

// Eight rows fill the product's register tile. At a high rank, more share each read of a panel.
Index Cosines::tile() const {
    return sketch_ != nullptr ? 1 : 8 * std::clamp<Index>(rank_ / 32, 1, 4);
}

void Cosines::bound(MatrixView left, Index begin, Index end, float* out) const {
    if (sketch_ != nullptr) {
        std::fill_n(out, width_, 1.0F);
        return;
    }
    std::vector<float> directions((end - begin) * rank_);
    for (Index i = begin; i < end; ++i) {
        const double inverse = inverse_or_zero(length_of(left.data + i * rank_, rank_));
        for (Index t = 0; t < rank_; ++t)
            directions[(i - begin) * rank_ + t] = static_cast<float>(left(i, t) * inverse);
    }
    for (Index j = 0; j < width_; j += panel) {
        kernels_.product({directions.data(), rank_, 1, packed_.data() + j * rank_, panel, out + j,
                          width_, end - begin, panel, rank_, false});
    }
}

SketchedRow::SketchedRow(const Sketch& sketch, const double* row)
    : sketch_(sketch), words_(sketch.rank) {
    const double no_overflow = std::numeric_limits<std::int32_t>::max() / largest_byte /
                               static_cast<double>(sketch.rank + 1);
    const double largest = std::min<double>(std::numeric_limits<std::int16_t>::max(), no_overflow);
    const Rounding own = round_direction(row, sketch.rank, std::floor(largest), words_.data());
    step_ = own.step;
    error_ = own.error;
}

// For unit vectors a = ã + e and b = b̃ + f, a · b = ã · b̃ + a · f + e · b̃, and ‖b̃‖ ≤ 1 + ‖f‖.
double SketchedRow::cosine(Index j) const {
    if (j >= std::ssize(sketch_.norms)) return 1;
    const std::int8_t* bytes = sketch_.bytes.data() + j * sketch_.rank;
    // Compilers make this loop of the paired 16-bit products that every vector unit has.
    std::int32_t sum = 0;
    for (Index t = 0; t < sketch_.rank; ++t) sum += words_[t] * bytes[t];
    const double error = sketch_.errors[j];
    return sum * step_ * sketch_.steps[j] + error + error_ * (1 + error);
}

}  // namespace detail
}  // namespace fastsoftimpute
