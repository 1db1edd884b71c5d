// The bfloat16 kernels, compiled with this file's own instruction-set flags.
#include "kernels/kernels.hpp"

#ifdef FASTSOFTIMPUTE_BFLOAT
#include "kernels/dense.hpp"
#include "kernels/sparse_pairs.hpp"

namespace fastsoftimpute::detail {
constinit const BfloatKernels<float> avx512_bfloat_kernels = {
    pack, interleave, packed_gradient, packed_curvature, product<float, AddProducts>};
}
#endif
