// Compressed sparse rows, and the counting sort that builds them.
#pragma once

#include <algorithm>
#include <cstdint>
#include <utility>

#include "kernels/kernels.hpp"
#include "runtime/memory.hpp"
#include "runtime/message.hpp"
#include "runtime/team.hpp"

namespace fastsoftimpute::detail {

template <class Value>
struct Csr {
    Index rows = 0;
    Index cols = 0;
    Buffer<std::int64_t> starts;
    Buffer<std::int32_t> index;
    Buffer<Value> values;
    Buffer<Value> weights;  // Null when all are 1.

    Csr(Index row_count, Index col_count) : rows(row_count), cols(col_count), starts(rows + 1) {}

    // Room for the entries, and the padding that the kernels read past them.
    void reserve(Index count, bool with_weights) {
        index = padded<std::int32_t>(count);
        values = padded<Value>(count);
        if (with_weights) weights = padded<Value>(count);
    }

    template <class T>
    static Buffer<T> padded(Index count) {
        Buffer<T> array(count + padding);
        std::fill_n(array.data() + count, padding, T{});
        return array;
    }

    Index size() const { return starts[rows]; }
    bool weighted() const { return weights.data() != nullptr; }
    Value weight(Index entry) const { return weighted() ? weights[entry] : 1; }

    // The first row of one of `parts` runs that hold about as many entries each.
    Index split(Index part, Index parts) const {
        if (part == 0 || part == parts) return part == 0 ? 0 : rows;
        return std::lower_bound(starts.data(), starts.data() + rows, size() * part / parts) -
               starts.data();
    }

    // Calls visit(row, entry) over one such run.
    template <class Visit>
    void for_part(Index part, Index parts, const Visit& visit) const {
        const Index last = split(part + 1, parts);
        for (Index i = split(part, parts); i < last; ++i) {
            const Index end = starts[i + 1];
            for (Index entry = starts[i]; entry < end; ++entry) visit(i, entry);
        }
    }

    // How many runs a pass should take when each needs an array of `slots` to itself. It does not
    // depend on the threads, so sums come out the same on any number of them.
    Index parts(Index slots) const {
        Index count = size() < 20'000 ? 1 : 2;
        while (count < 32 && size() > count * std::max<Index>(100 * slots, 50'000)) count *= 2;
        return count;
    }
};

// A stable counting sort of `count` entries into rows. visit(part, parts, emit) must call
// emit(row, column, value, weight) for each entry of that part of the source, in order.
template <class Value, class Visit>
Csr<Value> sort_into_rows(Team& team, Index rows, Index cols, Index count, bool weighted,
                          const Visit& visit) {
    Csr<Value> out(rows, cols);
    out.reserve(count, weighted);
    // Enough parts for the threads, and for a long sort to be interrupted between them.
    const Index wanted = Index{team.size()} * (1 + count / 20'000'000);
    const Index parts = std::clamp<Index>(count / (2 * rows + 10'000), 1, wanted);
    const auto work = static_cast<double>(count);
    Buffer<std::int64_t> cursors(parts * rows, 0);
    team.parallel_for(parts, work, [&](Index part) {
        std::int64_t* counts = cursors.data() + part * rows;
        visit(part, parts, [counts](Index row, Index, double, double) { ++counts[row]; });
    });
    Index next = 0;
    for (Index row = 0; row < rows; ++row) {
        out.starts[row] = next;
        for (Index part = 0; part < parts; ++part) {
            next += std::exchange(cursors[part * rows + row], next);
        }
    }
    out.starts[rows] = next;
    team.parallel_for(parts, 5 * work, [&](Index part) {
        visit(part, parts,
              [cursor = cursors.data() + part * rows, index = out.index.data(),
               values = out.values.data(),
               weights = out.weights.data()](Index row, Index col, double value, double weight) {
                  const Index at = cursor[row]++;
                  index[at] = static_cast<std::int32_t>(col);
                  values[at] = static_cast<Value>(value);
                  if (weights) weights[at] = static_cast<Value>(weight);
              });
    });
    return out;
}

inline Csr<double> transpose(Team& team, const Csr<double>& x) {
    return sort_into_rows<double>(team, x.cols, x.rows, x.size(), x.weighted(),
                                  [&](Index part, Index parts, const auto& emit) {
                                      x.for_part(part, parts, [&](Index i, Index e) {
                                          emit(x.index[e], i, x.values[e], x.weight(e));
                                      });
                                  });
}

}  // namespace fastsoftimpute::detail
