// The kernels, compiled with this file's own instruction-set flags.
#include "kernels/kernels.hpp"

#ifdef FASTSOFTIMPUTE_X86
#include "kernels/table.hpp"

namespace fastsoftimpute::detail {
constinit const KernelSet avx512_kernels = {table<float>, table<double>};
}
#endif
