// The threads of one call into the library.
#pragma once

#include <algorithm>
#include <functional>
#include <memory>

#include "fastsoftimpute/matrix.hpp"

namespace fastsoftimpute::detail {

// Workers start when a loop is first worth sharing, and end with the team, so none outlives the
// call or is missing after a fork. A task's exception, or the heartbeat's, is rethrown by the loop.
class Team {
public:
    explicit Team(int threads, std::function<void()> heartbeat = {});
    Team(const Team&) = delete;
    Team& operator=(const Team&) = delete;
    ~Team();

    int size() const { return size_; }

    // Runs task(0) … task(count − 1) in any order. `work` is a rough count of processor cycles for
    // all of them. A result is independent of the number of threads if `count` is.
    void parallel_for(Index count, double work, const std::function<void(Index)>& task);

    // Runs body(begin, end) over [0, count) in pieces of `grain`, at `cost` cycles an element.
    template <class Body>
    void for_ranges(Index count, Index grain, double cost, const Body& body) {
        parallel_for(
            (count + grain - 1) / grain, cost * static_cast<double>(count),
            [&](Index piece) { body(piece * grain, std::min(count, (piece + 1) * grain)); });
    }

private:
    struct State;
    int size_;
    std::unique_ptr<State> state_;
};

}  // namespace fastsoftimpute::detail
