// The bfloat16 kernels, compiled with this file's own instruction-set flags.
#include "kernels/kernels.hpp"

#ifdef FASTSOFTIMPUTE_BFLOAT
#include "kernels/bfloat.hpp"

namespace fastsoftimpute::detail {
constinit const BfloatKernels<float> avx512_bfloat_kernels = bfloat_table;
}
#endif
