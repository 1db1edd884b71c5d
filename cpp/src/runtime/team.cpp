#include "runtime/team.hpp"

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <exception>
#include <mutex>
#include <stdexcept>
#include <system_error>
#include <thread>
#include <vector>

#include "runtime/limits.hpp"

namespace fastsoftimpute::detail {
namespace {

using Clock = std::chrono::steady_clock;

constexpr int most_threads = 1024;
constexpr double cycles_worth_sharing = 2e4;
constexpr double cycles_worth_a_thread = 4e5;
// Longer than the serial steps between a solver's loops, since waking a sleeper costs up to 100 µs.
constexpr auto spin_time = std::chrono::milliseconds(2);
constexpr auto heartbeat_interval = std::chrono::milliseconds(50);

}  // namespace

struct Team::State {
    std::function<void()> heartbeat;
    Clock::time_point last_beat = Clock::now();
    double work_so_far = 0;

    // Each thread has its own run of a loop's tasks, so that from loop to loop it meets the rows
    // that are in its cache. When that is done it helps with the others'. Tickets are numbered on
    // from one loop to the next, so a slow worker cannot take a stale one.
    struct alignas(64) Run {
        std::atomic<Index> next{0};
        std::atomic<Index> end{0};
    };
    std::vector<Run> runs;
    std::atomic<Index> issued{0};
    std::atomic<Index> finished{0};
    std::atomic<bool> failed{false};
    std::atomic<bool> closing{false};
    Index first = 0;
    const std::function<void(Index)>* task = nullptr;

    std::mutex mutex;
    std::condition_variable wake;
    std::exception_ptr error;
    std::vector<std::thread> workers;

    template <class Action>
    void guarded(const Action& action) {
        if (failed) return;
        try {
            action();
        } catch (...) {
            const std::scoped_lock lock(mutex);
            if (!failed.exchange(true)) error = std::current_exception();
        }
    }

    void beat() {
        if (!heartbeat || Clock::now() - last_beat < heartbeat_interval) return;
        heartbeat();
        last_beat = Clock::now();
    }

    bool run_one(Run& run) {
        Index ticket = run.next;
        do {
            if (ticket >= run.end) return false;
        } while (!run.next.compare_exchange_weak(ticket, ticket + 1));
        guarded([&] { (*task)(ticket - first); });
        return true;
    }

    // Returns when every task has been started. Thread 0 is the caller's.
    void work(std::size_t thread) {
        Index done = 0;
        for (std::size_t step = 0; step < runs.size(); ++step) {
            while (run_one(runs[(thread + step) % runs.size()])) {
                ++done;
                if (thread == 0) guarded([&] { beat(); });
            }
        }
        finished += done;
    }

    void serve(std::size_t thread) {
        Index seen = 0;
        auto idle_since = Clock::now();
        while (!closing) {
            if (issued > seen) {
                seen = issued;
                work(thread);
                idle_since = Clock::now();
            } else if (Clock::now() - idle_since < spin_time) {
                std::this_thread::yield();
            } else {
                std::unique_lock lock(mutex);
                wake.wait(lock, [&] { return closing || issued > seen; });
            }
        }
    }
};

Team::Team(int threads, std::function<void()> heartbeat)
    : size_(std::min(threads == 0 ? available_threads() : threads, most_threads)),
      state_(std::make_unique<State>()) {
    if (threads < 0) throw std::invalid_argument("the number of threads must not be negative");
    state_->heartbeat = std::move(heartbeat);
}

Team::~Team() {
    {
        const std::scoped_lock lock(state_->mutex);
        state_->closing = true;
    }
    state_->wake.notify_all();
    for (auto& worker : state_->workers) worker.join();
}

void Team::parallel_for(Index count, double work, const std::function<void(Index)>& task) {
    State& state = *state_;
    const bool worth_sharing = count > 1 && work >= cycles_worth_sharing;
    if (worth_sharing) {
        state.work_so_far += work;
        const double wanted = std::min({size_ - 1.0, static_cast<double>(count - 1),
                                        state.work_so_far / cycles_worth_a_thread});
        try {
            while (static_cast<double>(state.workers.size() + 1) <= wanted) {
                if (state.runs.empty()) state.runs = std::vector<State::Run>(size_);
                state.workers.emplace_back(
                    [&state, thread = state.workers.size() + 1] { state.serve(thread); });
            }
        } catch (const std::system_error&) {  // The system has no more threads: go on with these.
            size_ = static_cast<int>(state.workers.size()) + 1;
        }
    }
    if (!worth_sharing || state.workers.empty()) {
        for (Index i = 0; i < count; ++i) {
            task(i);
            if (i % 8 == 0) state.beat();
        }
        return;
    }
    {
        const std::scoped_lock lock(state.mutex);
        state.task = &task;
        state.first = state.issued;
        const Index threads = std::ssize(state.workers) + 1;
        for (Index thread = 0; thread < threads; ++thread) {
            state.runs[thread].next = state.first + count * thread / threads;
            state.runs[thread].end = state.first + count * (thread + 1) / threads;
        }
        state.issued += count;
    }
    state.wake.notify_all();
    state.work(0);
    while (state.finished < state.issued) {
        std::this_thread::yield();
        state.guarded([&] { state.beat(); });
    }
    if (state.failed.exchange(false)) std::rethrow_exception(state.error);
}

}  // namespace fastsoftimpute::detail
