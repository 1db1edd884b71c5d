// The symmetric eigenproblem, by Householder's reduction to a tridiagonal matrix and the implicit
// QL iteration. Every sweep solves one the size of the rank. Eigen's solver is compiled for the
// baseline processor and runs on one thread, which made it a third of a solve of rank 400.
#include <numeric>

#include "linalg/block.hpp"
#include "runtime/message.hpp"

namespace fastsoftimpute::detail {
namespace {

constexpr Index strip = 2 * Block<double>::line;  // The columns that the kernels take at a time.
constexpr double rounding = std::numeric_limits<double>::epsilon();
// Beside elements of about 1, this is nothing, and its square is still a normal number.
constexpr double negligible = 1e-140;

Block<double> zeros(Index rows, Index cols) { return {rows, (cols + strip - 1) / strip * strip}; }

// A / scale = Q T Qᵀ, with A's rows and columns reversed. That puts the largest elements of our
// matrices last, the order in which both stages keep the small eigenvalues accurate.
struct Tridiagonal {
    double scale;
    Vector diagonal, coupling;  // coupling[i] joins i and i + 1.
    Block<double> reflectors;   // Q is the product of the I − v vᵀ for these rows v, last first.
};

Tridiagonal tridiagonalise(const Context& context, const Small& symmetric) {
    require<std::runtime_error>(symmetric.allFinite(), "the solver's numbers overflowed");
    const Index n = symmetric.rows();
    Tridiagonal t{std::max(symmetric.cwiseAbs().maxCoeff(), 1e-300), Vector(n), Vector::Zero(n),
                  zeros(n + 1, n)};
    Block<double> a = zeros(n, n);
    a.view(n) = Small(symmetric.selfadjointView<Eigen::Lower>()).reverse() / t.scale;
    Block<double> work = zeros(2, n);
    double* w = work[0];
    double* product = work[1];
    // Each reflection is A −= v wᵀ + w vᵀ, which is put off until the next one's product with A.
    for (Index m = n - 1; m >= 0; --m) {
        const double* last = t.reflectors[m + 1];
        auto v = Vector::Map(t.reflectors[m], m);
        t.diagonal[m] = a[m][m] - 2 * last[m] * w[m];
        if (m == 0) break;
        v = Vector::Map(a[m], m) - last[m] * Vector::Map(w, m) - w[m] * Vector::Map(last, m);
        const double norm = std::copysign(v.norm(), v[m - 1]);
        t.coupling[m - 1] = -norm;
        v[m - 1] += norm;
        v *= std::abs(norm) > negligible ? 1 / std::sqrt(norm * v[m - 1]) : 0;
        context.level.doubles.update_and_multiply({a[0], m, m, a.width(), last, w, w, last},
                                                  v.data(), product);
        const auto p = Vector::Map(product, m);
        Vector::Map(w, m) = p - p.dot(v) / 2 * v;
    }
    return t;
}

// Qᵀ. Each row meets the reflections that are longer than its number, and needs no other row.
Block<double> transposed_basis(const Context& context, const Tridiagonal& t) {
    const Index n = t.diagonal.size();
    Block<double> q = zeros(n, n);
    q.view(n).setIdentity();
    const Block<double> none = zeros(1, n);
    const auto cost = static_cast<double>(n * n) / 8;
    context.team.for_ranges(n, strip, cost, [&](Index begin, Index end) {
        Block<double> work = zeros(2, strip);
        for (Index m = begin + 1; m <= n; ++m) {
            context.level.doubles.update_and_multiply(
                {q[begin], std::min(m, end) - begin, m, q.width(), work[(m + 1) % 2],
                 t.reflectors[m - 1], none[0], none[0]},
                t.reflectors[m], work[m % 2]);
        }
    });
    return q;
}

// Plane rotations of a matrix's rows, held back until there are enough to share among the threads.
class Rotations {
public:
    Rotations(const Context& context, Block<double>& rows) : context_(context), rows_(rows) {}

    // A chain of rotations runs upwards from the rows `last` and `last` − 1.
    void begin_chain(Index last) {
        if (angles_.size() > most_held) apply();
        chains_.push_back({last, std::ssize(angles_), 0});
    }
    void add(double cosine, double sine) {
        angles_.push_back(cosine);
        angles_.push_back(sine);
        ++chains_.back().count;
    }

    void apply() {
        const Index width = rows_.width();
        const double work = static_cast<double>(std::ssize(angles_) * width) / 4;
        context_.team.parallel_for(width / strip, work, [&](Index s) {
            for (const Chain& chain : chains_) {
                context_.level.doubles.rotate(rows_[chain.last] + s * strip, width,
                                              angles_.data() + chain.first, chain.count);
            }
        });
        chains_.clear();
        angles_.clear();
    }

private:
    static constexpr std::size_t most_held = 1U << 15U;
    struct Chain {
        Index last, first, count;
    };
    const Context& context_;
    Block<double>& rows_;
    std::vector<Chain> chains_;
    std::vector<double> angles_;
};

// One implicit QL step on rows `first` to `last`, with Wilkinson's shift.
void chase_bulge(Vector& d, Vector& e, Index first, Index last, Rotations& rotations) {
    const double half = (d[first + 1] - d[first]) / 2;
    const double shift =
        d[first] - e[first] * e[first] /
                       (half + std::copysign(std::sqrt(half * half + e[first] * e[first]), half));
    double pivot = d[last] - shift;
    double cosine = 1;
    double sine = 1;
    double moved = 0;  // From the diagonal element above to the one below.
    rotations.begin_chain(last);
    for (Index i = last - 1; i >= first; --i) {
        const double bulge = sine * e[i];
        const double kept = cosine * e[i];
        const double norm = std::sqrt(bulge * bulge + pivot * pivot);
        const bool vanished = norm <= negligible * negligible;
        e[i + 1] = norm;
        sine = vanished ? 0 : bulge / norm;
        cosine = vanished ? 1 : pivot / norm;
        const double below = d[i + 1] - moved;
        const double mixed = (d[i] - below) * sine + 2 * cosine * kept;
        moved = sine * mixed;
        d[i + 1] = below + moved;
        pivot = cosine * mixed - kept;
        rotations.add(cosine, sine);
    }
    d[first] -= moved;
    e[first] = pivot;
    e[last] = 0;
}

}  // namespace

Eigensystem eigensystem(const Context& context, const Small& symmetric) {
    const Index n = symmetric.rows();
    if (n == 0) return {};
    Tridiagonal t = tridiagonalise(context, symmetric);
    Block<double> vectors = transposed_basis(context, t);
    Rotations rotations(context, vectors);
    Vector& d = t.diagonal;
    const auto apart = [&](Index i) {
        return std::abs(t.coupling[i]) <=
               rounding * (std::abs(d[i]) + std::abs(d[i + 1])) + rounding * rounding;
    };
    Index steps = 0;
    for (Index first = 0; first < n - 1;) {
        Index last = first;
        while (last < n - 1 && !apart(last)) ++last;
        if (last == first) {
            ++first;
            continue;
        }
        require<std::runtime_error>(++steps < 50 * n, "an eigenproblem did not converge");
        chase_bulge(d, t.coupling, first, last, rotations);
    }
    rotations.apply();

    std::vector<Index> order(n);
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, [&](Index i, Index j) { return d[i] > d[j]; });
    Eigensystem found{Vector(n), Small(n, n)};
    for (Index j = 0; j < n; ++j) {
        found.values[j] = d[order[j]] * t.scale;
        found.vectors.col(j) = Vector::Map(vectors[order[j]], n).reverse();
    }
    return found;
}

double top_eigenvalue(const Context& context, const Small& symmetric) {
    if (symmetric.size() == 0) return 0;
    const Tridiagonal t = tridiagonalise(context, symmetric);
    return top_of_tridiagonal(t.diagonal, t.coupling.head(symmetric.rows() - 1)) * t.scale;
}

// By bisection: x lies above every eigenvalue if all the pivots of xI − T are positive.
double top_of_tridiagonal(const Vector& diagonal, const Vector& off_diagonal) {
    double low = diagonal.maxCoeff();
    double high = low + (off_diagonal.size() > 0 ? 2 * off_diagonal.cwiseAbs().maxCoeff() : 0);
    for (int halving = 0; halving < 56; ++halving) {
        const double x = (low + high) / 2;
        double pivot = x - diagonal[0];
        for (Index i = 1; i < diagonal.size() && pivot > 0; ++i)
            pivot = x - diagonal[i] - off_diagonal[i - 1] * off_diagonal[i - 1] / pivot;
        (pivot > 0 ? high : low) = x;
    }
    return high;
}

}  // namespace fastsoftimpute::detail
