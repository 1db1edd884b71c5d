// Dense row-major matrices, as the interface passes them.
#pragma once

#include <cstdint>
#include <cstdlib>
#include <memory>

namespace fastsoftimpute {

using Index = std::int64_t;

/// A row-major matrix that someone else owns.
struct MatrixView {
    const double* data = nullptr;
    Index rows = 0;
    Index cols = 0;

    double operator()(Index i, Index j) const { return data[i * cols + j]; }
};

/// A row-major matrix that starts as zeros. Rows that are never written take no memory.
class Matrix {
public:
    Matrix() = default;
    Matrix(Index rows, Index cols);
    Matrix(const Matrix& other);
    Matrix(Matrix&& other) noexcept = default;
    Matrix& operator=(const Matrix& other) { return *this = Matrix(other); }
    Matrix& operator=(Matrix&& other) noexcept = default;
    ~Matrix() = default;

    Index rows() const { return rows_; }
    Index cols() const { return cols_; }
    double* data() { return data_.get(); }
    const double* data() const { return data_.get(); }
    double& operator()(Index i, Index j) { return data()[i * cols_ + j]; }
    double operator()(Index i, Index j) const { return data()[i * cols_ + j]; }
    operator MatrixView() const { return {data(), rows_, cols_}; }

private:
    Index rows_ = 0;
    Index cols_ = 0;
    std::unique_ptr<double, void (*)(void*)> data_{nullptr, nullptr};
};

}  // namespace fastsoftimpute
