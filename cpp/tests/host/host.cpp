// Uses its own Eigen beside the library's, and checks the one against the other.
#include <Eigen/Eigenvalues>
#include <cmath>
#include <exception>
#include <iostream>

#include <fastsoftimpute/fastsoftimpute.hpp>

namespace fsi = fastsoftimpute;

int main() try {
    // The library reads by rows, and so sees the transpose, which has the same singular values.
    Eigen::MatrixXd table = Eigen::MatrixXd::Random(20, 30);
    const fsi::MatrixView view{table.data(), table.cols(), table.rows()};
    const Eigen::SelfAdjointEigenSolver<Eigen::MatrixXd> gram(table * table.transpose());
    const double expected = std::sqrt(gram.eigenvalues().maxCoeff()) - 2;
    const fsi::Result result =
        fsi::solve({.data = fsi::Observed::from_dense(view), .lambda = 2}, {.tolerance = 1e-9});

    table(0, 0) = std::strtod("nan", nullptr);
    const fsi::Index entries = fsi::Observed::from_dense(view).size();
    std::cout << result.model.d.at(0) << " for " << expected << "; " << entries << " entries\n";
    return std::abs(result.model.d.at(0) - expected) < 1e-4 && entries == table.size() - 1 ? 0 : 1;
} catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
}
