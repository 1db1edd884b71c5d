#include "solvers/gaussian/patterns.hpp"

#include <algorithm>
#include <cmath>
#include <tuple>

#include "runtime/message.hpp"

namespace fastsoftimpute::detail {
namespace {

// A common pattern is split into groups of this many rows, or four times the size of its system,
// which fills the lanes and the threads while the factorisation stays a small part of the cost.
constexpr Index group_rows = 32;

struct Key {
    Form form;
    std::int32_t size;
    std::uint64_t hash;
    Index row;
    Index first_cell;
};

bool has_limits(const GaussianRows& rows, Index i) {
    for (Index j = 0; j < rows.upper.cols; ++j) {
        if (std::isfinite(rows.upper(i, j)) && std::isnan(rows.values(i, j))) return true;
    }
    return false;
}

}  // namespace

void check(const GaussianRows& rows) {
    const MatrixView x = rows.values;
    require(rows.upper.data == nullptr || (rows.upper.rows == x.rows && rows.upper.cols == x.cols),
            "upper must have the shape of the table");
    require(rows.weights.empty() || std::ssize(rows.weights) == x.rows,
            "weights must hold one number for each row");
    require(std::ranges::all_of(rows.weights, [](double w) { return w >= 0 && std::isfinite(w); }),
            "weights must be finite and at least 0");
    require(std::none_of(x.data, x.data + x.rows * x.cols, [](double v) { return std::isinf(v); }),
            "the table holds inf; mark a gap with NaN");
}

Patterns::Patterns(const GaussianRows& rows) {
    check(rows);
    const MatrixView x = rows.values;
    std::vector<Key> keys;
    std::vector<std::int32_t> listed(x.cols);
    for (Index i = 0; i < x.rows; ++i) {
        if (!rows.weights.empty() && rows.weights[i] == 0) continue;
        const auto list = [&](bool gaps) {
            std::int32_t size = 0;
            for (std::int32_t j = 0; j < x.cols; ++j) {
                listed[size] = j;
                size += std::isnan(x(i, j)) == gaps;
            }
            return size;
        };
        Key key{has_limits(rows, i) ? Form::limited : Form::gaps, list(true), 0, i,
                std::ssize(cells_)};
        if (key.form == Form::gaps && 2 * Index{key.size} > x.cols) {
            key.form = Form::observed;
            key.size = list(false);
        }
        for (Index c = 0; c < key.size; ++c) {
            key.hash = (key.hash + listed[c] + 1) * 0x9e3779b97f4a7c15U;
        }
        cells_.insert(cells_.end(), listed.begin(), listed.begin() + key.size);
        keys.push_back(key);
    }
    std::ranges::sort(keys, {}, [](const Key& k) { return std::tuple(k.hash, k.row); });

    order_.reserve(keys.size());
    for (const Key& key : keys) {
        order_.push_back(key.row);
        const std::span<const std::int32_t> cells(cells_.data() + key.first_cell, key.size);
        Group* last = groups_.empty() ? nullptr : &groups_.back();
        if (last != nullptr && last->form == key.form && key.form != Form::limited &&
            std::ssize(last->rows) < std::max(group_rows, 4 * Index{key.size}) &&
            std::ranges::equal(last->cells, cells)) {
            last->rows = {last->rows.data(), last->rows.size() + 1};
        } else {
            groups_.push_back({key.form, {&order_.back(), 1}, cells});
        }
    }
    std::ranges::stable_sort(groups_, std::greater{}, [](const Group& group) {
        return std::tuple(group.form, group.cells.size(), group.rows.size());
    });

    for (const Group& group : groups_) {
        if (batches_.empty() || std::ssize(batches_.back()) == systems ||
            batches_.back().front().form != group.form) {
            batches_.emplace_back(&group, 1);
        } else {
            batches_.back() = {batches_.back().data(), batches_.back().size() + 1};
        }
        const auto size = static_cast<double>(group.cells.size());
        const auto width = static_cast<double>(x.cols);
        cycles_ += size * size * (3 + size / 16) +
                   static_cast<double>(group.rows.size()) * (100 + width * (4 + width / 8));
    }
}

}  // namespace fastsoftimpute::detail
