// The hot loops, as a table of functions for each level of vector instructions.
//
// Only pointers and sizes cross this interface. An inline function shared by two levels would be
// merged by the linker, and could put an AVX-512 instruction into the baseline path.
#pragma once

#include <cstdint>
#include <span>

namespace fastsoftimpute::detail {

// Dense rows are padded to whole cache lines. Entries are read a batch or two at a time, and their
// indices up to `lookahead` entries further on, so their arrays end in padding.
inline constexpr int line_bytes = 64;
inline constexpr int batch = 8;
inline constexpr int lookahead = 64;
inline constexpr int padding = 2 * batch + lookahead;
inline constexpr int gram_lanes = 8;

// Sparse rows. An entry's value is values[e] or else (raw_values[e] − center) · scale, less
// `shift`; with neither array it is 0. Its weight is weights[e], or else raw_weights[e] ·
// weight_scale, or 1.
template <class Real>
struct Entries {
    const std::int64_t* starts;
    const std::int32_t* index;
    const Real* values;
    const Real* weights;
    const double* raw_values;
    const double* raw_weights;
    double center, scale, weight_scale;
    Real shift;
};

// A run of sparse rows against the dense rows `other` that their indices name. Arrays with one row
// or number for each sparse row start at row `begin`.
template <class Real>
struct Pass {
    Entries<Real> entries;
    std::int64_t begin, end, width;
    const Real* other;
    bool far = false;  // `other` is larger than the second-level cache.
};

// One number for each dimension (column of the factors), for a half sweep.
template <class Real>
struct Dimensions {
    const Real* ridge;       // the penalty's curvature, before the row's weight
    const Real* flat_ridge;  // the same for an offset, which the row's weight does not scale
    const Real* curvature;   // the loss's mean curvature for each unit of entry weight
    const Real* searched;    // 1 where the step comes from the line search, else 0
    const Real* fixed_step;  // the step for the other dimensions
    const Real* relaxation;  // ω
};

// The state of preconditioned conjugate gradients on each of `count` rows' ridge regressions.
template <class Real>
struct Descent {
    Dimensions<Real> dimensions;
    std::int64_t count, width;
    const double* mass;     // each row's total entry weight
    const double* penalty;  // each row's D
    Real* own;              // a
    Real* slope;            // g
    Real* direction;        // p
    Real* decrement;        // g · M⁻¹g, one for each row
};

// out (rows × cols) = or += Σ_p left[i · row_step + p · depth_step] · right[p][j].
template <class Real>
struct Product {
    const Real* left;
    std::int64_t row_step, depth_step;
    const Real* right;
    std::int64_t right_width;
    Real* out;
    std::int64_t out_width, rows, cols, depth;
    bool add;
};

// Whole cache lines of cells, with NaN in the gaps. Their values count as keep · (cell − shift).
// The next call's cells lie `ahead` elements on.
template <class Real>
struct Gapped {
    const Real* cells;
    std::int64_t count, ahead;
    Real keep, shift;
};

// A −= c xᵀ + d yᵀ on the first `count` rows and `size` columns of A. Rows, x and y are read on to
// a whole pair of cache lines.
template <class Real>
struct RankTwoUpdate {
    Real* rows;
    std::int64_t count, size, width;
    const Real *c, *x, *d, *y;
};

// Numbers in bfloat16 travel in pairs, each the size of a float. A packed row holds its dimensions
// in order. If there is room after them, the first `split_dimensions` follow twice more, whole and
// as the remainders of their rounding, and the two operands order these so that their product gains
// remainder · whole + whole · remainder.
inline constexpr int split_dimensions = 8;
enum class Operand : std::uint8_t { own, other };
enum class Precision : std::uint8_t {
    full,
    split,  // Bfloat16, with room for the remainders.
    half,   // Bfloat16.
};

template <class Real>
struct Packing {
    const Real* rows;
    std::int64_t count, width;
    Real* out;
    std::int64_t out_width;  // In pairs: whole half lines.
};

template <class Real>
struct BfloatKernels {
    void (*pack)(const Packing<Real>&, Operand);
    // Pairs each number of a row with that of the next row, or with 0 after the last.
    void (*interleave)(const Packing<Real>&);
    // As in Kernels, but with the rows of `other` packed into `stride` pairs: half a line, or whole
    // ones.
    double (*gradient)(const Pass<Real>&, std::int64_t stride, const Real* own, Real* out);
    void (*curvature)(const Pass<Real>&, std::int64_t stride, const Real* own, Real* out,
                      std::int64_t batches, std::uint32_t phase);
    // Both operands are in pairs along the depth.
    void (*product)(const Product<Real>&);
};

template <class Real>
struct Kernels {
    // y = w (x − own_i · other_j). Adds Σ_j y other_j to out_i, and stores y unless given null.
    // Returns Σ y²/w.
    double (*gradient)(const Pass<Real>&, const Real* own, Real* out, Real* residuals);
    // out_i += Σ_j w (own_i · other_j)², estimated from at most `batches` evenly spaced batches.
    void (*curvature)(const Pass<Real>&, const Real* own, Real* out, std::int64_t batches,
                      std::uint32_t phase);
    // out_i += Σ_j coefficients[e] other_j, where null stands for ones.
    void (*multiply)(const Pass<Real>&, const Real* coefficients, Real* out);
    // out_j += Σ_i coefficients[e] own_i.
    void (*scatter)(const Pass<Real>&, const Real* coefficients, const Real* own, Real* out);

    // out += Sᵀ · diag(weights) · S · x, where S holds the coefficients and x has gram_lanes
    // columns. Row j of `pairs` is x_j and then out_j, so that an entry's two visits share a cache
    // line.
    void (*gram)(const Pass<Real>&, const Real* coefficients, const double* weights, Real* pairs);

    // Sets g, p and the decrement from the loss's gradient, and moves the dimensions of fixed step.
    // Returns Σ ridge · a² from before.
    double (*start_descent)(const Descent<Real>&, const Real* gradient);
    // One conjugate-gradient step, given minus the loss's Hessian times p.
    void (*continue_descent)(const Descent<Real>&, const Real* hessian_product);
    // The last step, given p · Hp, which is taken as at least `trust` times the diagonal model's.
    void (*finish_descent)(const Descent<Real>&, const Real* curvature, Real trust);

    void (*product)(const Product<Real>&);
    // Replaces each fitted value by its residual, or by 0 in a gap. Returns the sum of the squares.
    double (*residuals)(const Gapped<Real>&, Real* fitted);
    // Updates A, and then sets out = A z. z must be zero past the size.
    void (*update_and_multiply)(const RankTwoUpdate<Real>&, const Real* z, Real* out);
    // Rotates two cache lines of the row `last` against the row above, that row against the next
    // above, and so on, by `count` pairs of a cosine and a sine.
    void (*rotate)(Real* last, std::int64_t width, const Real* rotations, std::int64_t count);
    // Dimension by dimension, with s = scales · rows[i]²: adds Σ_i weights[i] · s to out's first
    // row, and Σ_i weights[i] · s² to its second.
    void (*moments)(const Real* rows, const double* weights, const Real* scales, std::int64_t count,
                    std::int64_t width, Real* out);
    // (now, before) ← (now + momentum · (now − before), now), with a momentum for each dimension.
    void (*extrapolate)(Real* now, Real* before, const Real* momentum, std::int64_t count,
                        std::int64_t width);

    // On a cache line's worth of interleaved positive definite matrices: see cholesky.hpp.
    // The lower triangle of A = L D Lᵀ becomes L, the upper Lᵀ, and the diagonal D⁻¹.
    void (*factorise)(Real* matrices, std::int64_t size);
    void (*substitute)(Real* factors, std::int64_t size, Real* sides);  // b ← A⁻¹b
    void (*invert)(Real* factors, std::int64_t size);                   // They become A⁻¹.

    const BfloatKernels<Real>* bfloat = nullptr;  // Only for float32, and only at one level.
};

struct KernelSet {
    Kernels<float> floats;
    Kernels<double> doubles;
};

extern const KernelSet baseline_kernels;
#if defined(__x86_64__) || defined(_M_X64)
#define FASTSOFTIMPUTE_X86
extern const KernelSet avx2_kernels;
extern const KernelSet avx512_kernels;
#if (defined(__clang__) || __GNUC__ >= 12) && !defined(_MSC_VER) && \
    !defined(FASTSOFTIMPUTE_PLAIN_VECTORS)
#define FASTSOFTIMPUTE_BFLOAT
extern const BfloatKernels<float> avx512_bfloat_kernels;
#endif
#endif

// A level of instructions. A processor that can run one can run all those after it.
struct Level {
    const char* name;
    const KernelSet* kernels;
    bool suits;  // This processor.
};
std::span<const Level> all_levels();

// The best level that the processor has, unless the environment names another.
const KernelSet& chosen_kernels();

}  // namespace fastsoftimpute::detail
