#include "runtime/agreement.hpp"

#include <algorithm>

namespace fastsoftimpute::detail {

Context agreed_context(Team& team, const Shards& shards, const KernelSet& own) {
    const std::span<const Level> levels = all_levels();
    const Context context{team, own, shards.count > 1 ? &shards : nullptr};
    const auto place = std::ranges::find(levels, &own, &Level::kernels) - levels.begin();
    const auto last = static_cast<std::size_t>(context.max(static_cast<double>(place)));
    return {team, *levels[last].kernels, context.shards};
}

}  // namespace fastsoftimpute::detail
