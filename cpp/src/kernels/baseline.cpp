// The kernels for any processor: SSE2 on x86-64, NEON on ARM.
#include "kernels/table.hpp"

namespace fastsoftimpute::detail {
constinit const KernelSet baseline_kernels = {table<float>, table<double>};
}
