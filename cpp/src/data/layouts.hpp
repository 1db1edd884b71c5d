// What an Observed holds: its entries, and layouts of them that later solves reuse.
#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <tuple>

#include "data/csr.hpp"

namespace fastsoftimpute::detail {

// Values that are made once and then shared. No lock is held while one is made, since that may call
// the heartbeat, and with it take Python's lock; threads that race make equal values.
template <class Key, class Value>
class Cache {
public:
    template <class Make>
    std::shared_ptr<const Value> get(const Key& key, const Make& make) const {
        {
            const std::scoped_lock lock(mutex_);
            if (const auto found = values_.find(key); found != values_.end()) return found->second;
        }
        std::shared_ptr<const Value> made = make();
        const std::scoped_lock lock(mutex_);
        return values_.emplace(key, std::move(made)).first->second;
    }

private:
    mutable std::mutex mutex_;
    mutable std::map<Key, std::shared_ptr<const Value>> values_;
};

struct Summary;
struct Components;
struct Submatrix;

struct Layouts {
    explicit Layouts(Csr<double> given)
        : entries(std::make_shared<Csr<double>>(std::move(given))) {}

    std::shared_ptr<const Csr<double>> entries;
    Cache<int, Summary> summary;
    Cache<int, Components> components;
    Cache<Index, Submatrix> submatrices;
    Cache<int, double> offset_ridges;  // Estimates, for each choice of offsets.
};

}  // namespace fastsoftimpute::detail
