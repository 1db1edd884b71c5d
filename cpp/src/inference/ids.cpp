#include "fastsoftimpute/ids.hpp"

#include <algorithm>
#include <functional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>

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

// Open addressing, at most a quarter full: a lookup is one cache miss, and std::unordered_map's two
// or three.
template <class Id>
class CodeTable {
public:
    struct Slot {
        Id id{};
        std::int32_t code = -1;
    };

    // The slot that holds the id, or else the empty one for it.
    Slot& find(const Id& id) {
        // Mixed, since the standard hash of an integer may be the integer.
        std::uint64_t hash = std::hash<Id>{}(id);
        hash = (hash ^ (hash >> 32U)) * 0x9e3779b97f4a7c15U;
        std::size_t at = hash >> (64U - bits_);
        while (slots_[at].code >= 0 && slots_[at].id != id) at = (at + 1) & (slots_.size() - 1);
        return slots_[at];
    }

    void make_room(std::size_t count) {
        if (4 * count <= slots_.size()) return;
        const std::vector<Slot> old =
            std::exchange(slots_, std::vector<Slot>(std::size_t{1} << ++bits_));
        for (const Slot& slot : old) {
            if (slot.code >= 0) find(slot.id) = slot;
        }
    }

private:
    unsigned bits_ = 4;
    std::vector<Slot> slots_ = std::vector<Slot>(16);
};

template <class IdAt>
std::vector<Index> by_hashing(const IdAt& id_at, std::span<std::int32_t> codes) {
    CodeTable<decltype(id_at(0))> known;
    std::vector<Index> positions;
    for (std::size_t e = 0; e < codes.size(); ++e) {
        if (e > 0 && id_at(e) == id_at(e - 1)) {  // files are often grouped by user
            codes[e] = codes[e - 1];
            continue;
        }
        auto& slot = known.find(id_at(e));
        codes[e] = slot.code;
        if (slot.code >= 0) continue;
        codes[e] = add(positions, static_cast<Index>(e));
        slot = {id_at(e), codes[e]};
        known.make_room(positions.size());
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
