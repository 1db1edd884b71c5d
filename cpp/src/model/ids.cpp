#include "fastsoftimpute/ids.hpp"

#include <algorithm>
#include <stdexcept>
#include <string>
#include <string_view>
#include <unordered_map>

#include "fastsoftimpute/observed.hpp"

namespace fastsoftimpute {
namespace {

// Records a new id at `position`, and returns its code.
std::int32_t add(std::vector<Index>& positions, Index position) {
    if (std::ssize(positions) == max_dimension) {
        throw std::length_error("there are more than " + std::to_string(max_dimension) +
                                " distinct ids");
    }
    positions.push_back(position);
    return static_cast<std::int32_t>(positions.size() - 1);
}

template <class IdAt>
std::vector<Index> by_hashing(const IdAt& id_at, std::span<std::int32_t> codes) {
    std::unordered_map<decltype(id_at(0)), std::int32_t> known;
    std::vector<Index> positions;
    for (std::size_t e = 0; e < codes.size(); ++e) {
        if (e > 0 && id_at(e) == id_at(e - 1)) {  // files are often grouped by user
            codes[e] = codes[e - 1];
            continue;
        }
        const auto [found, is_new] = known.try_emplace(id_at(e));
        if (is_new) found->second = add(positions, static_cast<Index>(e));
        codes[e] = found->second;
    }
    return positions;
}

template <class Int>
std::vector<Index> number_integers(std::span<const Int> ids, std::span<std::int32_t> codes) {
    if (ids.size() != codes.size())
        throw std::invalid_argument("there must be one code for each id");
    if (ids.empty()) return {};
    Int least = ids[0], most = ids[0];
    for (const Int id : ids) {
        least = std::min(least, id);
        most = std::max(most, id);
    }
    const auto slot = [least](Int id) {  // unsigned, since the difference may pass 2⁶³
        return static_cast<std::uint64_t>(id) - static_cast<std::uint64_t>(least);
    };
    if (slot(most) > ids.size()) return by_hashing([&](std::size_t e) { return ids[e]; }, codes);

    // A table with a slot for each value is no larger than the input. Its codes ascend with the
    // ids, which spares a caller who wants them sorted another pass.
    std::vector<Index> table(slot(most) + 1, -1), positions;
    for (std::size_t e = 0; e < ids.size(); ++e) table[slot(ids[e])] = static_cast<Index>(e);
    for (Index& entry : table) {
        if (entry >= 0) entry = add(positions, entry);
    }
    for (std::size_t e = 0; e < ids.size(); ++e)
        codes[e] = static_cast<std::int32_t>(table[slot(ids[e])]);
    return positions;
}

}  // namespace

std::vector<Index> number_ids(std::span<const std::int32_t> ids, std::span<std::int32_t> codes) {
    return number_integers(ids, codes);
}

std::vector<Index> number_ids(std::span<const std::int64_t> ids, std::span<std::int32_t> codes) {
    return number_integers(ids, codes);
}

std::vector<Index> number_ids(std::span<const char> ids, std::size_t width,
                              std::span<std::int32_t> codes) {
    if (ids.size() != width * codes.size())
        throw std::invalid_argument("there must be one code for each id");
    return by_hashing(
        [&](std::size_t e) { return std::string_view(ids.data() + e * width, width); }, codes);
}

}  // namespace fastsoftimpute
