// Prints the seconds of one default solve from triplets, for benchmarks/breadth.py.
//   time_solve FILE ROWS COLS LAMBDA
// FILE holds every row (int32), then every column (int32), then every value (float64).
#include <chrono>
#include <fastsoftimpute/fastsoftimpute.hpp>
#include <filesystem>
#include <fstream>
#include <iostream>
#include <string>
#include <vector>

namespace fsi = fastsoftimpute;

namespace {

template <class T>
std::vector<T> read(std::istream& file, std::size_t count) {
    std::vector<T> numbers(count);
    file.read(reinterpret_cast<char*>(numbers.data()),
              static_cast<std::streamsize>(count * sizeof(T)));
    return numbers;
}

}  // namespace

int main(int argc, char** argv) try {
    if (argc != 5) {
        throw std::invalid_argument("usage: time_solve FILE ROWS COLS LAMBDA");
    }
    const auto count = std::filesystem::file_size(argv[1]) / 16;
    std::ifstream file(argv[1], std::ios::binary);
    file.exceptions(std::ios::failbit);
    const auto rows = read<std::int32_t>(file, count);
    const auto cols = read<std::int32_t>(file, count);
    const auto values = read<double>(file, count);

    const auto start = std::chrono::steady_clock::now();
    const auto data = fsi::Observed::from_triplets(std::stoll(argv[2]), std::stoll(argv[3]),
                                                   fsi::Triplets<std::int32_t>{rows, cols, values});
    const auto result = fsi::solve({.data = data, .lambda = std::stod(argv[4])});
    const std::chrono::duration<double> seconds = std::chrono::steady_clock::now() - start;
    std::cout << seconds.count() << '\n';
    return result.converged() ? 0 : 1;
} catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 2;
}
