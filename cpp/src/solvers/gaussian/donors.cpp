#include "fastsoftimpute/donors.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <numbers>

#include "runtime/memory.hpp"
#include "runtime/message.hpp"
#include "runtime/random.hpp"
#include "solvers/gaussian/conditioner.hpp"

namespace fastsoftimpute {
namespace detail {
namespace {

constexpr Index least_donors = 8;
constexpr Index rows_past_cache = 10'000;
constexpr std::size_t ahead = 2;  // Gaps whose rows are asked for before their turn.
// A gap looks at a window of donors around its prediction: this share of them, within these ends.
constexpr Index window_share = 16, narrowest = 12, widest = 120;
// It draws one in this many of them and takes the one most like its own row, which brings in what
// the linear prediction misses. The first few do not count, since a contest in a small window would
// leave too few donors to vary. Their predictions of the column count, times this.
constexpr Index contested_share = 4, uncontested = 16;
constexpr double prediction_weight = 5;
// A donor's number is moved if the predictions differ by this many residual standard deviations.
constexpr double least_move = 0.25;
// It moves along the slope of the values on the predictions among this share of the donors, and at
// least this many, since that of a skewed column is steeper in its tail.
constexpr Index slope_share = 24, least_slope_donors = 14;
// That slope holds for this many times the stretch that its donors cover. With less, draws in a
// long tail fall short, and a regression on them is too steep and too sure.
constexpr double reach = 3;
// The slope's prior is 1, give or take the column's skewness within these ends.
constexpr double least_bend = 0.1, most_bend = 2;

class Stream {
public:
    explicit Stream(std::uint64_t seed) : random_(seed) {}

    double uniform() {  // on (0, 1)
        return std::clamp((random_.at(position_++) + 1) / 2, 0x1p-60, 1 - 0x1p-53);
    }
    Index below(Index size) { return static_cast<Index>(uniform() * static_cast<double>(size)); }

    // A standard normal on [a, b], by rejection from whichever proposal suits (Robert, 1995).
    double normal_within(double a, double b) {
        if (!(a < b)) return b;
        if (b <= 0) return -normal_within(-b, -a);
        while (true) {
            const double u = uniform();
            const double v = uniform();
            if (a >= 0) {
                const double rate = (a + std::hypot(a, 2)) / 2;
                const double z = a - std::log1p(u * std::expm1(rate * (a - b))) / rate;
                if (v < std::exp(-(z - rate) * (z - rate) / 2)) return z;
            } else if (b - a < 2) {
                const double z = a + u * (b - a);
                if (v < std::exp(-z * z / 2)) return z;
            } else {
                const double z = std::sqrt(-2 * std::log(u)) * std::cos(2 * std::numbers::pi * v);
                if (a < z && z < b) return z;
            }
        }
    }

private:
    Random random_;
    std::int64_t position_ = 0;
};

// The regression of one column on all the others, and the rows on either side of it.
struct Regression {
    DrawnColumn column;
    Index number, size;
    Small coefficients;  // −P_jj⁻¹ P_j·, with zeros for the column itself, padded
    double spread;       // of a number's residual
    std::vector<std::int32_t> gaps, donors;
    double bend = least_bend;
};

class Chain {
public:
    Chain(const Context& context, const Normal& normal, const GaussianRows& rows, MatrixView start,
          Index columns, std::uint64_t seed)
        : context_(context),
          normal_(normal),
          rows_(rows),
          columns_(columns),
          stream_(seed),
          centred_(Eigen::Map<const Small>(start.data, start.cols, start.rows).colwise() -
                   normal.mean),
          traits_(Eigen::MatrixXf::Zero((start.cols + 3) / 4 * 4, start.rows)),
          donors_(start.rows * columns, -1) {
        traits_.topRows(start.cols) = centred_.cast<float>();
    }

    Regression regression(const DrawnColumn& column, Index number) const {
        const Index size = column.stop - column.start;
        const Index all = centred_.rows();
        const Small root =
            whiten(context_, normal_.precision.block(column.start, column.start, size, size), 1e-15)
                .inverse;
        Regression found{column, number, size, Small::Zero(padded(size), all), root(0, 0), {}, {}};
        found.coefficients.topRows(size) = -times(context_, times(context_, root, root.transpose()),
                                                  normal_.precision.middleRows(column.start, size));
        found.coefficients.middleCols(column.start, size).setZero();
        for (std::int32_t i = 0; i < centred_.cols(); ++i) {
            const double x = rows_.values(i, column.start);
            if (std::isnan(x)) {
                found.gaps.push_back(i);
            } else if (size > 1 || (column.low <= x && x <= column.high)) {
                const double copies = rows_.weights.empty() ? 1 : rows_.weights[i];
                found.donors.insert(found.donors.end(), static_cast<std::size_t>(copies), i);
            }
        }
        if (size == 1 && !found.donors.empty()) {
            Eigen::ArrayXd x = centred_(column.start, found.donors).transpose();
            x -= x.mean();
            const double skewness = x.cube().mean() / (std::pow(x.square().mean(), 1.5) + 1e-300);
            found.bend = std::clamp(std::abs(skewness), least_bend, most_bend);
        }
        return found;
    }

    void redraw(const Regression& on) {
        predicted_ = times(context_, on.coefficients, centred_);
        auto traits = traits_.middleRows(on.column.start, on.size);
        traits = (prediction_weight * predicted_.topRows(on.size)).cast<float>();
        keys_.clear();
        for (const std::int32_t i : on.donors) keys_.emplace_back(key(on, i), i);
        std::ranges::sort(keys_, {}, &Key::first);
        sums_.assign(1, Eigen::Array4d::Zero());
        for (const auto& [x, i] : on.size == 1 ? std::span(keys_) : std::span<Key>()) {
            const double y = centred_(on.column.start, i);
            sums_.emplace_back(sums_.back() + Eigen::Array4d(x, y, x * x, x * y));
        }
        const std::vector<std::int32_t> gaps = in_turn(on);
        for (std::size_t g = 0; g < gaps.size(); ++g) {
            const std::int32_t i = gaps[g];
            const Index soon = gaps[std::min(g + ahead, gaps.size() - 1)];
            for (Index k = 0; k < traits_.rows(); k += line_bytes / sizeof(float))
                ask_for(&traits_(k, soon));
            ask_for(&centred_(on.column.start, soon));
            ask_for(&predicted_(0, soon));
            ask_for(&donors_[soon * columns_ + on.number]);
            const double limit = rows_.upper.data == nullptr
                                     ? std::numeric_limits<double>::quiet_NaN()
                                     : rows_.upper(i, on.column.start);
            std::int32_t& donor = donors_[i * columns_ + on.number];
            donor = -1;
            if (on.size == 1 && (std::isfinite(limit) || std::ssize(keys_) < least_donors)) {
                draw_normal(on, i, std::fmin(limit, on.column.high));
            } else if (!keys_.empty()) {
                const Index at = place(key(on, i));
                donor = take(on, i, find_donor(i, at), at);
            }
        }
        traits = centred_.middleRows(on.column.start, on.size).cast<float>();
    }

    Draw result() && {
        Draw draw{Matrix(centred_.cols(), centred_.rows()), std::move(donors_)};
        Eigen::Map<Small>(draw.values.data(), centred_.rows(), centred_.cols()) =
            centred_.colwise() + normal_.mean;
        return draw;
    }

private:
    using Key = std::pair<double, std::int32_t>;

    // A category's rows are ordered by the indicator that is most above its mean, and then by how
    // far. A little noise shuffles rows that tie, so that they do not all share one window.
    double key(const Regression& on, Index i) {
        const double noise = 1e-6 * on.spread * stream_.uniform();
        if (on.size <= 2) return predicted_(0, i) + noise;
        Index level = 0;
        const double top = predicted_.col(i).head(on.size).maxCoeff(&level);
        return 1e3 * static_cast<double>(level) + top + noise;
    }

    // In a long table, gaps go in the order of their keys, so that their windows stay in cache.
    std::vector<std::int32_t> in_turn(const Regression& on) {
        if (centred_.cols() < rows_past_cache) return on.gaps;
        std::vector<Key> keyed;
        keyed.reserve(on.gaps.size());
        for (const std::int32_t i : on.gaps) keyed.emplace_back(key(on, i), i);
        std::ranges::sort(keyed, {}, &Key::first);
        std::vector<std::int32_t> gaps(keyed.size());
        std::ranges::transform(keyed, gaps.begin(), &Key::second);
        return gaps;
    }

    // A binary search without branches, which could not be predicted.
    Index place(double wanted) const {
        Index at = 0;
        for (Index left = std::ssize(keys_); left > 1; left -= left / 2) {
            at += left / 2 * static_cast<Index>(keys_[at + left / 2 - 1].first < wanted);
        }
        return at + static_cast<Index>(keys_[at].first < wanted);
    }

    // The first and the number of the donors around the place `at`.
    std::pair<Index, Index> window(Index at, Index wanted) const {
        const Index count = std::ssize(keys_);
        const Index width = std::min(count, wanted);
        return {std::clamp<Index>(at - width / 2, 0, count - width), width};
    }

    // How far the value follows a change in the prediction. The slope is the local one, by least
    // squares under its prior, within its reach, and 1 beyond that.
    double follow(const Regression& on, Index at, double change) const {
        const auto [first, width] =
            window(at, std::max<Index>(std::ssize(keys_) / slope_share, least_slope_donors));
        const Eigen::Array4d sum = sums_[first + width] - sums_[first];
        const double mean = sum[0] / static_cast<double>(width);
        const double prior = std::pow(on.spread / on.bend, 2);
        const double slope = (sum[3] - mean * sum[1] + prior) / (sum[2] - mean * sum[0] + prior);
        const double stretch = reach * (keys_[first + width - 1].first - keys_[first].first);
        return change + (slope - 1) * std::clamp(change, -stretch, stretch);
    }

    std::int32_t find_donor(Index i, Index at) {
        const auto [first, width] =
            window(at, std::clamp<Index>(std::ssize(keys_) / window_share, narrowest, widest));
        const float* own = &traits_(0, i);
        // A distance's bits sort as it does, so the least key names the best without a branch.
        auto best = std::numeric_limits<std::uint64_t>::max();
        // Beyond the donors the outermost would win every time.
        const bool beyond = at == 0 || at == std::ssize(keys_);
        const Index rivals =
            beyond ? 1 : std::max<Index>(1, (width - uncontested) / contested_share);
        for (Index t = 0; t < rivals; ++t) {
            const std::int32_t d = keys_[first + stream_.below(width)].second;
            const float* other = &traits_(0, d);
            Eigen::Array4f sum = Eigen::Array4f::Zero();
            for (Index k = 0; k < traits_.rows(); k += 4) {
                sum += (Eigen::Array4f::Map(own + k) - Eigen::Array4f::Map(other + k)).square();
            }
            const std::uint64_t distance = std::bit_cast<std::uint32_t>(sum.sum());
            best = std::min(best, distance << 32U | static_cast<std::uint32_t>(d));
        }
        return static_cast<std::int32_t>(best & 0x7fffffffU);
    }

    // Returns the donor, or −1 if its value was moved. One on a bound belongs to a pile, and stays.
    std::int32_t take(const Regression& on, Index i, std::int32_t donor, Index at) {
        const DrawnColumn& column = on.column;
        centred_.col(i).segment(column.start, on.size) =
            centred_.col(donor).segment(column.start, on.size);
        const double difference = predicted_(0, i) - predicted_(0, donor);
        if (on.size > 1 || std::abs(difference) < least_move * on.spread) return donor;
        const double move = follow(on, at, difference);
        const double given = rows_.values(donor, column.start);
        const auto inside = [&](double x) { return column.low < x && x < column.high; };
        if (!inside(given) || !inside(given + move)) return donor;
        centred_(column.start, i) += move;
        return -1;
    }

    void draw_normal(const Regression& on, Index i, double high) {
        const double mean = normal_.mean[on.column.start] + predicted_(0, i);
        const double z =
            stream_.normal_within((on.column.low - mean) / on.spread, (high - mean) / on.spread);
        centred_(on.column.start, i) = predicted_(0, i) + on.spread * z;
    }

    const Context& context_;
    const Normal& normal_;
    const GaussianRows& rows_;
    Index columns_;
    Stream stream_;
    Small centred_, predicted_;  // a column for each row
    Eigen::MatrixXf traits_;     // what rows are compared by, padded
    std::vector<Key> keys_;
    std::vector<Eigen::Array4d> sums_;  // running, over the keys x and their values y: x, y, x², xy
    std::vector<std::int32_t> donors_;
};

}  // namespace
}  // namespace detail

Draw draw_gaps(const GaussianView& gaussian, const GaussianRows& rows, MatrixView start,
               std::span<const DrawnColumn> columns, int sweeps, std::uint64_t seed) {
    using detail::require;
    detail::Team team(1);
    const detail::Context context{team, detail::chosen_kernels()};
    const auto normal = detail::Normal::checked(context, gaussian, rows.values.cols);
    detail::check(rows);
    require(start.rows == rows.values.rows && start.cols == rows.values.cols &&
                start.rows <= std::numeric_limits<std::int32_t>::max() &&
                Eigen::Map<const detail::Small>(start.data, start.cols, start.rows).allFinite(),
            "the start must be finite, and have the table's shape and under 2^31 rows");
    detail::Chain chain(context, normal, rows, start, std::ssize(columns), seed);
    std::vector<detail::Regression> regressions;
    for (Index c = 0; c < std::ssize(columns); ++c) {
        const DrawnColumn& column = columns[c];
        require(0 <= column.start && column.start < column.stop && column.stop <= start.cols,
                "a drawn column lies outside the table");
        regressions.push_back(chain.regression(column, c));
    }
    for (int sweep = 0; sweep < sweeps; ++sweep) {
        for (const auto& regression : regressions) chain.redraw(regression);
    }
    return std::move(chain).result();
}

}  // namespace fastsoftimpute
