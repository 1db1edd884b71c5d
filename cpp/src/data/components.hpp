// Sets of rows and columns that chains of entries join. Each is a problem of its own.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "data/csr.hpp"
#include "runtime/context.hpp"

namespace fastsoftimpute::detail {

// The members of each component, ascending. Rows and columns without entries belong to none.
struct Groups {
    std::vector<Index> starts;
    std::vector<std::int32_t> members;

    std::span<const std::int32_t> operator[](Index group) const {
        return {members.data() + starts[group], members.data() + starts[group + 1]};
    }
};

struct Components {
    Index count = 0;
    Groups rows, cols;
};

// `col_counts` covers all processes, and so do the components; their rows are this process's.
Components find_components(const Context& context, const Csr<double>& x,
                           std::span<const double> col_counts);

}  // namespace fastsoftimpute::detail
