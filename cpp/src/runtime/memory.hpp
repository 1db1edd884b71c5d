// Large arrays, and the refusal of those that cannot fit.
#pragma once

#include <algorithm>
#include <cstddef>
#include <map>
#include <memory>
#include <span>
#include <string>

#include "fastsoftimpute/matrix.hpp"

namespace fastsoftimpute::detail {

// Throws a std::bad_alloc that gives the figure if `bytes` is more than the machine, or this
// process's container, has. A system that overcommits would grant it and later kill the process.
void require_memory(double bytes, const std::string& purpose);

struct Release {
    std::size_t mapped_bytes = 0;
    void operator()(void* memory) const;
};
std::unique_ptr<void, Release> allocate(std::size_t bytes);

// While one of these lives, the large arrays that its thread frees serve for the next that it asks
// for. Fresh pages have to be zeroed by the system, which costs as much as a pass over them.
class Recycling {
public:
    Recycling();
    Recycling(const Recycling&) = delete;
    Recycling& operator=(const Recycling&) = delete;
    ~Recycling();

private:
    friend struct Release;
    friend void release_spare_memory();
    friend std::unique_ptr<void, Release> allocate(std::size_t bytes);

    void keep(char* start, std::size_t size);
    char* take(std::size_t size);
    void release(std::size_t bytes);

    std::map<char*, std::size_t> spare_;  // Sizes, by address.
};

void release_spare_memory();

// A hint that this address will soon be read.
inline void ask_for([[maybe_unused]] const void* address) {
#ifdef __GNUC__
    __builtin_prefetch(address);
#endif
}

// An uninitialised array that starts on a cache line. Large ones ask for huge pages, which fault in
// several times faster and spare the gathers most TLB misses.
template <class T>
class Buffer {
public:
    Buffer() = default;
    explicit Buffer(Index size)
        : size_(size), memory_(allocate(static_cast<std::size_t>(size) * sizeof(T))) {}
    Buffer(Index size, T value) : Buffer(size) { std::fill_n(data(), size, value); }

    Index size() const { return size_; }
    T* data() { return static_cast<T*>(memory_.get()); }
    const T* data() const { return static_cast<const T*>(memory_.get()); }
    T& operator[](Index i) { return data()[i]; }
    const T& operator[](Index i) const { return data()[i]; }
    std::span<T> span() { return {data(), static_cast<std::size_t>(size_)}; }

private:
    Index size_ = 0;
    std::unique_ptr<void, Release> memory_;
};

}  // namespace fastsoftimpute::detail
