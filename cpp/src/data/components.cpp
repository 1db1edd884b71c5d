#include "data/components.hpp"

#include <numeric>

namespace fastsoftimpute::detail {
namespace {

// Union-find over the columns. A set's root is its least member.
class Forest {
public:
    Forest(Index size, Index sets) : parent_(size), sets_(sets) {
        std::iota(parent_.begin(), parent_.end(), 0);
    }

    std::int32_t root(std::int32_t j) {
        while (parent_[j] != j) j = parent_[j] = parent_[parent_[j]];
        return j;
    }

    void join(std::span<const std::int32_t> members) {
        if (members.empty()) return;
        std::int32_t first = root(members[0]);
        for (const std::int32_t j : members) {
            if (parent_[j] == first) continue;
            const std::int32_t other = root(j);
            if (other != first) --sets_;
            parent_[std::max(first, other)] = std::min(first, other);
            parent_[j] = first = std::min(first, other);
        }
    }

    Index sets() const { return sets_; }

private:
    std::vector<std::int32_t> parent_;
    Index sets_;
};

// Each process in turn tells the others its roots.
void join_across_shards(const Context& context, Forest& forest, Index cols) {
    std::vector<double> roots(cols);
    for (int shard = 0; shard < context.shards->count; ++shard) {
        for (std::int32_t j = 0; j < cols; ++j) {
            roots[j] = shard == context.shards->index ? forest.root(j) : 0;
        }
        context.sum(roots.data(), cols);
        for (std::int32_t j = 0; j < cols; ++j) {
            forest.join({{j, static_cast<std::int32_t>(roots[j])}});
        }
    }
}

// A label of −1 is in no group.
Groups group(const std::vector<std::int32_t>& labels, Index count) {
    Groups groups{std::vector<Index>(count + 2), {}};
    for (const std::int32_t label : labels) {
        if (label >= 0) ++groups.starts[label + 2];
    }
    std::partial_sum(groups.starts.begin(), groups.starts.end(), groups.starts.begin());
    groups.members.resize(groups.starts.back());
    for (std::int32_t i = 0; i < std::ssize(labels); ++i) {
        if (labels[i] >= 0) groups.members[groups.starts[labels[i] + 1]++] = i;
    }
    return groups;
}

}  // namespace

Components find_components(const Context& context, const Csr<double>& x,
                           std::span<const double> col_counts) {
    Forest forest(x.cols, x.cols - std::ranges::count(col_counts, 0.0));
    for (Index i = 0; i < x.rows && forest.sets() > 1; ++i) {
        forest.join({x.index.data() + x.starts[i], x.index.data() + x.starts[i + 1]});
    }
    if (context.shards) join_across_shards(context, forest, x.cols);

    std::int32_t count = 0;
    std::vector<std::int32_t> col_labels(x.cols, -1);
    for (std::int32_t j = 0; j < x.cols; ++j) {
        if (col_counts[j] > 0)
            col_labels[j] = forest.root(j) == j ? count++ : col_labels[forest.root(j)];
    }
    std::vector<std::int32_t> row_labels(x.rows, -1);
    for (Index i = 0; i < x.rows; ++i) {
        if (x.starts[i] == x.starts[i + 1]) continue;
        row_labels[i] = count == 1 ? 0 : col_labels[x.index[x.starts[i]]];
    }
    return {count, group(row_labels, count), group(col_labels, count)};
}

}  // namespace fastsoftimpute::detail
