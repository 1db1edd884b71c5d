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

thread_local Recycling* recycling = nullptr;  // NOLINT(*-avoid-non-const-global-variables)

void unmap([[maybe_unused]] void* start, [[maybe_unused]] std::size_t size) {
#ifndef _WIN32
    munmap(start, size);
#endif
}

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

Recycling::Recycling() {
    if (recycling == nullptr) recycling = this;
}

Recycling::~Recycling() {
    release(SIZE_MAX);
    if (recycling == this) recycling = nullptr;
}

void Recycling::keep(char* start, std::size_t size) {
    if (const auto after = spare_.extract(start + size)) size += after.mapped();
    const auto next = spare_.lower_bound(start);
    if (next != spare_.begin() && std::prev(next)->first + std::prev(next)->second == start) {
        std::prev(next)->second += size;
        return;
    }
    try {
        spare_.emplace(start, size);
    } catch (const std::bad_alloc&) {
        unmap(start, size);
    }
}

// The end of the smallest stretch that is large enough. If there is none, as much is given back as
// is about to be mapped, so that the peak is never that of spare memory.
char* Recycling::take(std::size_t size) {
    auto best = spare_.end();
    for (auto at = spare_.begin(); at != spare_.end(); ++at) {
        if (at->second >= size && (best == spare_.end() || at->second < best->second)) best = at;
    }
    if (best == spare_.end()) {
        release(size);
        return nullptr;
    }
    char* start = best->first + (best->second -= size);
    if (best->second == 0) spare_.erase(best);
    return start;
}

void Recycling::release(std::size_t bytes) {
    for (std::size_t done = 0; done < bytes && !spare_.empty(); spare_.erase(spare_.begin())) {
        unmap(spare_.begin()->first, spare_.begin()->second);
        done += spare_.begin()->second;
    }
}

void release_spare_memory() {
    if (recycling) recycling->release(SIZE_MAX);
}

std::unique_ptr<void, Release> allocate(std::size_t bytes) {
    if (bytes > worth_checking)
        require_memory(static_cast<double>(bytes), "an array of the solver");
#if defined(MADV_HUGEPAGE) && !defined(__SANITIZE_ADDRESS__)
    constexpr std::size_t huge_page = std::size_t{1} << 21;
    if (bytes >= huge_page / 2) {
        const std::size_t size = (bytes + huge_page - 1) / huge_page * huge_page;
        if (char* used = recycling ? recycling->take(size) : nullptr) return {used, Release{size}};
        // Only aligned pages can be huge: map one more, and return the ragged ends.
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
    if (mapped_bytes == 0) {
        ::operator delete(memory, alignment);
    } else if (recycling) {
        recycling->keep(static_cast<char*>(memory), mapped_bytes);
    } else {
        unmap(memory, mapped_bytes);
    }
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
