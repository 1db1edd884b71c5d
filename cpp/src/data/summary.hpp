// Totals over the entries of one process, which set a problem's units and its preconditioner.
#pragma once

#include <limits>
#include <vector>

#include "data/csr.hpp"

namespace fastsoftimpute::detail {

struct Margin {
    std::vector<double> count;  // entries in each row, or column
    std::vector<double> mass;   // their total weight
};

struct Summary {
    Margin rows, cols;
    double least = std::numeric_limits<double>::infinity();
    double most = -std::numeric_limits<double>::infinity();
    double heaviest = 0;
    double weighted_sum = 0;
};

Summary summarise(Team& team, const Csr<double>& x);

}  // namespace fastsoftimpute::detail
