// Loads triplets, chooses λ along a warm-started path, and predicts one cell.
//
//   complete_ratings FILE ROW COL
//
// Each line of FILE is "row col value", with indices from 0.
#include <algorithm>
#include <cmath>
#include <cstdint>
#include <exception>
#include <fstream>
#include <iostream>
#include <limits>
#include <optional>
#include <random>
#include <sstream>
#include <stdexcept>
#include <string>
#include <vector>

#include <fastsoftimpute/fastsoftimpute.hpp>

namespace fsi = fastsoftimpute;

namespace {

struct Cells {
    std::vector<std::int32_t> rows, cols;
    std::vector<double> values;
};

struct Ratings {
    fsi::Index rows = 0, cols = 0;
    Cells training, held_out;
};

// Holds out a random tenth of the entries.
Ratings load(const std::string& path) {
    std::ifstream file(path);
    if (!file) throw std::runtime_error("cannot open " + path);
    Ratings ratings;
    std::mt19937 random(1);
    for (std::string line; std::getline(file >> std::ws, line);) {
        std::istringstream fields(line);
        std::int32_t row = 0, col = 0;
        double value = 0;
        if (!(fields >> row >> col >> value)) throw std::runtime_error("not a triplet: " + line);
        Cells& cells = random() % 10 == 0 ? ratings.held_out : ratings.training;
        cells.rows.push_back(row);
        cells.cols.push_back(col);
        cells.values.push_back(value);
        ratings.rows = std::max(ratings.rows, fsi::Index{row} + 1);
        ratings.cols = std::max(ratings.cols, fsi::Index{col} + 1);
    }
    if (ratings.held_out.values.empty()) throw std::runtime_error("too few entries in " + path);
    return ratings;
}

std::vector<double> predict(const fsi::Model& model, const Cells& cells) {
    std::vector<double> predictions(cells.rows.size());
    fsi::predict(model, cells.rows, cells.cols, predictions);
    return predictions;
}

double rms_error(const fsi::Model& model, const Cells& cells) {
    const std::vector<double> predictions = predict(model, cells);
    double sum = 0;
    for (std::size_t e = 0; e < predictions.size(); ++e) {
        sum += std::pow(predictions[e] - cells.values[e], 2);
    }
    return std::sqrt(sum / static_cast<double>(predictions.size()));
}

// Lowers λ until the held-out error stops falling. Each solve starts from the one before.
fsi::Model fit_path(const Ratings& ratings) {
    const fsi::Triplets<std::int32_t> entries{ratings.training.rows, ratings.training.cols,
                                              ratings.training.values};
    fsi::Problem problem{.data = fsi::Observed::from_triplets(ratings.rows, ratings.cols, entries),
                         .offsets = fsi::Offsets::both};
    // λ_max is 0 where the offsets alone fit every entry; any positive λ then does as well.
    problem.lambda = std::max(fsi::lambda_max(problem), std::numeric_limits<double>::epsilon());

    fsi::Model best;
    double best_error = std::numeric_limits<double>::infinity();
    std::optional<fsi::ModelView> warm_start;
    for (int step = 0; step < 10; ++step) {
        problem.lambda /= 2;
        fsi::Result result = fsi::solve(problem, {}, warm_start);
        const double error = rms_error(result.model, ratings.held_out);
        std::cout << "lambda " << problem.lambda << ": rank " << result.model.rank() << ", gap "
                  << result.gap << ", held-out error " << error << '\n';
        if (error >= best_error) break;
        best = std::move(result.model);
        best_error = error;
        warm_start = best;
    }
    return best;
}

}  // namespace

int main(int argc, char** argv) try {
    if (argc != 4) throw std::runtime_error("usage: complete_ratings FILE ROW COL");
    const Cells wanted{{std::stoi(argv[2])}, {std::stoi(argv[3])}, {}};
    const double prediction = predict(fit_path(load(argv[1])), wanted)[0];
    std::cout << "prediction " << prediction << '\n';
    return 0;
} catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
}
