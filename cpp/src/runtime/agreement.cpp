#include "runtime/agreement.hpp"

#include <algorithm>
#include <array>

namespace fastsoftimpute::detail {

Context agreed_context(Team& team, const Shards& shards, const KernelSet& own) {
    // A processor that has one level has all those after it.
    const std::array best_first{
#ifdef FASTSOFTIMPUTE_X86
        &avx512_kernels, &avx2_kernels,
#endif
        &baseline_kernels};
    const Context context{team, own, shards.count > 1 ? &shards : nullptr};
    const auto place = std::ranges::find(best_first, &own) - best_first.begin();
    const auto last = static_cast<std::size_t>(context.max(static_cast<double>(place)));
    return {team, *best_first.at(last), context.shards};
}

}  // namespace fastsoftimpute::detail
