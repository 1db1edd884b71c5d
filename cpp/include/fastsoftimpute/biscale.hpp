// Centres and scales for rows and columns at once, by the method of moments:
//
//   z_ij = (x_ij − row center_i − column center_j) / (row scale_i · column scale_j)
//
// has weighted mean 0 and mean square 1 over the entries of each row and each column.
#pragma once

#include <vector>

#include "fastsoftimpute/observed.hpp"
#include "fastsoftimpute/options.hpp"

namespace fastsoftimpute {

/// The rows' or the columns' part. What is not estimated is used as given.
struct Margin {
    std::vector<double> center;
    std::vector<double> scale;
    bool estimate_center = true;
    bool estimate_scale = true;
};

struct Biscaling {
    Margin rows;
    Margin cols;
    double change = 0;  ///< How far the last iteration moved z, as a root mean square.
};

/// Iterates from the given margins. A line with no spread to measure (empty, constant, or with one
/// entry) gets no scale of its own. Reads tolerance, max_iterations, threads and heartbeat.
Biscaling biscale(const Observed& data, Margin rows, Margin cols, const Options& options = {});

}  // namespace fastsoftimpute
