// Short vectors for the kernels. Everything has internal linkage: see kernels.hpp.
#pragma once

#include <cstdint>
#include <cstring>
#include <utility>

#include "kernels/kernels.hpp"

namespace fastsoftimpute::detail {
namespace {  // NOLINT(cert-dcl59-cpp,misc-anonymous-namespace-in-header)

using Size = std::int64_t;

#ifdef __AVX512F__
constexpr int vector_bytes = 64;
#elif defined(__AVX2__)
constexpr int vector_bytes = 32;
#else
constexpr int vector_bytes = 16;
#endif

constexpr int registers = vector_bytes == 64 ? 32 : 16;

#if (defined(__clang__) || __GNUC__ >= 12) && !defined(FASTSOFTIMPUTE_PLAIN_VECTORS)
#define FSI_INLINE inline __attribute__((always_inline))
#define FSI_UNROLL _Pragma("GCC unroll 16")

template <class T, int N>
struct PackOf {
    typedef T type __attribute__((vector_size(N * sizeof(T))));  // NOLINT(modernize-use-using)
};
template <class T, int N>
using Pack = typename PackOf<T, N>::type;

// The lanes that `Pick` names, counting through a and then b.
template <class T, int... Pick, class V>
FSI_INLINE auto shuffle(const V& a, const V& b) {
    return __builtin_shufflevector(a, b, Pick...);
}

// (from − center) · scale, rounded only at the end.
template <class T, int N>
FSI_INLINE Pack<T, N> load_scaled(const double* from, double center, double scale) {
    Pack<double, N> wide;
    std::memcpy(&wide, from, sizeof wide);
    return __builtin_convertvector((wide - center) * scale, Pack<T, N>);
}

// x, with 0 in each lane where `mark` is NaN.
template <class V>
FSI_INLINE V zero_for_nan(const V& x, const V& mark) {
    return mark == mark ? x : V{};  // NOLINT(misc-redundant-expression)
}

#else  // Without vector types, fixed-length loops that the compiler can vectorise.
#define FSI_INLINE inline
#define FSI_UNROLL

template <class T, int N>
struct Pack {
    T lanes[N];
    T operator[](int l) const { return lanes[l]; }
#define FSI_OPERATOR(op)                                                  \
    friend Pack& operator op## = (Pack & a, const Pack& b) {              \
        for (int l = 0; l < N; ++l) a.lanes[l] op## = b.lanes[l];         \
        return a;                                                         \
    }                                                                     \
    friend Pack operator op(Pack a, const Pack& b) { return a op## = b; } \
    friend Pack operator op(Pack a, T b) {                                \
        for (int l = 0; l < N; ++l) a.lanes[l] op## = b;                  \
        return a;                                                         \
    }
    friend Pack operator-(T a, Pack b) {
        for (int l = 0; l < N; ++l) b.lanes[l] = a - b.lanes[l];
        return b;
    }
    FSI_OPERATOR(+)
    FSI_OPERATOR(-)
    FSI_OPERATOR(*)
    FSI_OPERATOR(/)
};

template <class T, int... Pick, int N>
auto shuffle(const Pack<T, N>& a, const Pack<T, N>& b) {
    return Pack<T, sizeof...(Pick)>{{(Pick < N ? a[Pick % N] : b[Pick % N])...}};
}

template <class T, int N>
Pack<T, N> load_scaled(const double* from, double center, double scale) {
    Pack<T, N> result;
    for (int l = 0; l < N; ++l) result.lanes[l] = static_cast<T>((from[l] - center) * scale);
    return result;
}

template <class T, int N>
Pack<T, N> zero_for_nan(Pack<T, N> x, const Pack<T, N>& mark) {
    for (int l = 0; l < N; ++l) x.lanes[l] = mark[l] == mark[l] ? x[l] : 0;
    return x;
}
#endif

template <class T>
constexpr int lanes = vector_bytes / static_cast<int>(sizeof(T));
template <class T>
using Vector = Pack<T, lanes<T>>;

template <class T, int N = lanes<T>>
FSI_INLINE Pack<T, N> load(const T* from) {
    Pack<T, N> result;
    std::memcpy(&result, from, sizeof result);
    return result;
}

// A hint, so the address may lie past the array.
FSI_INLINE void prefetch([[maybe_unused]] const void* from,
                         [[maybe_unused]] std::size_t bytes_ahead) {
#ifdef __GNUC__
    const std::uintptr_t address = reinterpret_cast<std::uintptr_t>(from) + bytes_ahead;
    __builtin_prefetch(reinterpret_cast<const void*>(address));  // NOLINT(*-no-int-to-ptr)
#endif
}

// x − 0 is x for every x, so this compiles to a plain broadcast.
template <class T>
FSI_INLINE Vector<T> broadcast(T x) {
    return x - Vector<T>{};
}

template <class T, class V>
FSI_INLINE void store(T* to, const V& vector) {
    std::memcpy(to, &vector, sizeof vector);
}

// The lower half plus the upper half.
template <class T, class V, int... L>
FSI_INLINE auto halve(const V& v, std::integer_sequence<int, L...> /*lanes*/) {
    return shuffle<T, L...>(v, v) + shuffle<T, (L + static_cast<int>(sizeof...(L)))...>(v, v);
}

template <class T, class V>
FSI_INLINE T total(const V& v) {
    constexpr int count = sizeof(V) / sizeof(T);
    if constexpr (count == 2) {
        return v[0] + v[1];
    } else {
        return total<T>(halve<T>(v, std::make_integer_sequence<int, count / 2>{}));
    }
}

// Adds lanes `Step` apart: a's sums land where that bit of the lane is clear, b's where it is set.
template <class T, int Step, int... L>
FSI_INLINE Vector<T> fold(const Vector<T>& a, const Vector<T>& b,
                          std::integer_sequence<int, L...> /*lanes*/) {
    return shuffle<T, ((L & Step) != 0 ? lanes<T> + L : L)...>(a, b) +
           shuffle<T, ((L & Step) != 0 ? lanes<T> + (L ^ Step) : L ^ Step)...>(a, b);
}

// Lane l of the result holds part of the total of v[l mod Count].
template <class T, int Count>
FSI_INLINE Vector<T> fold_all(const Vector<T>* v) {
    if constexpr (Count == 1) {
        return v[0];
    } else {
        return fold<T, Count / 2>(fold_all<T, Count / 2>(v), fold_all<T, Count / 2>(v + Count / 2),
                                  std::make_integer_sequence<int, lanes<T>>{});
    }
}

// A batch's scalars travel in parts of one vector, or half of one.
template <class T>
constexpr int batch_lanes = lanes<T> < batch ? lanes<T> : batch;
template <class T>
using BatchVector = Pack<T, batch_lanes<T>>;

// Adds halves until `Count` lanes are left.
template <class T, int Count, class V>
FSI_INLINE Pack<T, Count> narrowed(const V& v) {
    constexpr int count = sizeof(V) / sizeof(T);
    if constexpr (count == Count) {
        return v;
    } else {
        return narrowed<T, Count>(halve<T>(v, std::make_integer_sequence<int, count / 2>{}));
    }
}

// The totals of `Count` vectors at once, for a third of the shuffles that they would take apart.
template <class T, int Count = batch_lanes<T>>
FSI_INLINE Pack<T, Count> totals(const Vector<T>* v) {
    return narrowed<T, Count>(fold_all<T, Count>(v));
}

}  // namespace
}  // namespace fastsoftimpute::detail
