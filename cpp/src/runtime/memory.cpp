#include "runtime/memory.hpp"

#include <cstdint>
#include <cstdlib>
#include <new>
#include <stdexcept>

#include "kernels/kernels.hpp"
#include "runtime/limits.hpp"
#include "runtime/message.hpp"

#ifndef _WIN32
#include <sys/mman.h>
#endif

namespace fastsoftimpute {
namespace detail {
namespace {

constexpr double worth_checking = 1e8;
constexpr std::align_val_t alignment{line_bytes};

class OutOfMemory : public std::bad_alloc {
public:
    explicit OutOfMemory(const std::string& text) : text_(text) {}
    const char* what() const noexcept override { return text_.what(); }

private:
    std::runtime_error text_;  // A string that copies without throwing.
};

}  // namespace

void require_memory(double bytes, const std::string& purpose) {
    if (bytes < worth_checking) return;
    const double available = available_memory();
    if (bytes <= available) return;
    throw OutOfMemory(message(purpose, " needs ", bytes / 1e9, " GB of memory, and there are ",
                              available / 1e9, " GB"));
}

std::unique_ptr<void, Release> allocate(std::size_t bytes) {
    if (bytes > worth_checking)
        require_memory(static_cast<double>(bytes), "an array of the solver");
#if defined(MADV_HUGEPAGE) && !defined(__SANITIZE_ADDRESS__)
    constexpr std::size_t huge_page = std::size_t{1} << 21;
    if (bytes >= huge_page / 2) {
        // Only aligned pages can be huge: map one more, and return the ragged ends.
        const std::size_t size = (bytes + huge_page - 1) / huge_page * huge_page;
        void* mapped = mmap(nullptr, size + huge_page, PROT_READ | PROT_WRITE,
                            MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        if (mapped == MAP_FAILED) throw std::bad_alloc();
        const std::size_t lead = (0 - reinterpret_cast<std::uintptr_t>(mapped)) % huge_page;
        char* start = static_cast<char*>(mapped) + lead;
        if (lead > 0) munmap(mapped, lead);
        munmap(start + size, huge_page - lead);
        madvise(start, size, MADV_HUGEPAGE);
        return {start, Release{size}};
    }
#endif
    return {::operator new(bytes, alignment), Release{}};
}

void Release::operator()(void* memory) const {
#ifndef _WIN32
    if (mapped_bytes > 0) {
        munmap(memory, mapped_bytes);
        return;
    }
#endif
    ::operator delete(memory, alignment);
}

}  // namespace detail

Matrix::Matrix(Index rows, Index cols) : rows_(rows), cols_(cols) {
    if (rows < 0 || cols < 0) throw std::invalid_argument("a matrix cannot have a negative size");
    const double bytes = 8.0 * static_cast<double>(rows) * static_cast<double>(cols);
    if (bytes > detail::worth_checking) {
        detail::require_memory(bytes, detail::message("a dense ", rows, " x ", cols, " matrix"));
    }
    void* zeros = std::calloc(static_cast<std::size_t>(rows * cols) + 1, sizeof(double));
    if (zeros == nullptr) throw std::bad_alloc();
    data_ = {static_cast<double*>(zeros), [](void* memory) { std::free(memory); }};
}

Matrix::Matrix(const Matrix& other) : Matrix(other.rows_, other.cols_) {
    std::copy_n(other.data(), rows_ * cols_, data());
}

}  // namespace fastsoftimpute
