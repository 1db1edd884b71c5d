// The sweeps' tactics, each on its own.
#include <doctest/doctest.h>

#include <vector>

#include "solvers/policies/acceleration.hpp"
#include "solvers/policies/continuation.hpp"
#include "solvers/policies/damping.hpp"
#include "solvers/policies/frame_sharing.hpp"
#include "solvers/policies/headroom.hpp"
#include "solvers/policies/relaxation.hpp"
#include "solvers/policies/rounding.hpp"
#include "solvers/policies/test_schedule.hpp"
#include "solvers/policies/width.hpp"

namespace fastsoftimpute::detail {
namespace {

TEST_CASE("lambda halves once a stage has slowed, and stops at its target") {
    Continuation continuation(3, 100);
    continuation.begin(28 / Continuation::share_of_median);
    CHECK(continuation.lambda() == doctest::Approx(28));
    CHECK_FALSE(continuation.advance(0.5));
    CHECK(continuation.advance(0.01));
    CHECK(continuation.advance(0.01));
    CHECK(continuation.lambda() == doctest::Approx(7));
    CHECK_FALSE(continuation.is_deep());
    CHECK(continuation.advance(0.01));
    CHECK(continuation.at_target());  // 3.5 is close enough to 3.
    CHECK(continuation.is_deep());
    CHECK_FALSE(continuation.advance(0.01));
    continuation.begin(1);
    CHECK(continuation.lambda() == 3);
}

TEST_CASE("the precision rises as the progress nears the noise of rounding") {
    std::vector<double> energies(32, 0.01);
    energies[0] = 10;
    Rounding rounding;
    const auto after = [&](double progress) {
        rounding.observe(energies, progress);
        return rounding.precision();
    };
    CHECK(after(1e-3) == Precision::half);
    CHECK(rounding.noise() == doctest::Approx(10.31 * Rounding::variance).scale(0));
    CHECK(after(2e-4) == Precision::split);
    CHECK(after(1e-6) == Precision::full);
    CHECK(rounding.noise() == 0);
    CHECK(after(1) == Precision::half);
    CHECK(after(2e-3) == Precision::split);  // After so steep a fall, the next will be lower still.
    energies.resize(16);
    CHECK(after(1e-4) == Precision::full);
    energies[0] = std::numeric_limits<double>::quiet_NaN();
    CHECK(after(1) == Precision::full);
}

Width width_after(int sweeps) {
    Width width({.line = 16, .reserved = 0, .rank_max = 1000, .full_rank = 1000});
    const std::vector<double> guards(16, 0.85);
    for (int sweep = 0; sweep < sweeps; ++sweep) width.next({0, 0, 16, guards, 1, true});
    return width;
}

TEST_CASE("dimensions come in whole lines, within the limits") {
    const Width width({.line = 16, .reserved = 2, .rank_max = 40, .full_rank = 100});
    CHECK(width.first(0) == 14);
    CHECK(width.first(11) == 30);
    CHECK(width.rounded(90) == 46);
    CHECK(Width({16, 0, 40, 9}).first(0) == 9);
}

TEST_CASE("a slow solve keeps only a few of the guards that stay near lambda") {
    const std::vector<double> crowded(50, 0.99);
    CHECK(width_after(5).next({46, 46, 96, crowded, 1e-5, true, false}) == 96);
    CHECK(width_after(5).next({46, 46, 96, crowded, 1e-5, true, true}) == 64);
}

TEST_CASE("the factors widen when the guards run out and the objective has slowed") {
    CHECK(width_after(1).next({16, 16, 16, {}, 0.01, true}) == 48);
    CHECK(width_after(1).next({48, 48, 48, {}, 0.01, true}) == 96);
    CHECK(width_after(1).next({16, 16, 16, {}, 0.2, true}) == 16);
    CHECK(width_after(0).next({0, 16, 16, {}, 0.01, true}) == 16);

    const std::vector<double> close{0.95};
    CHECK(width_after(1).next({383, 383, 384, close, 0.001, true}) == 432);
    CHECK(width_after(1).next({15, 15, 16, close, 0.01, true}) == 48);
    CHECK(width_after(5).next({15, 15, 16, close, 0.01, true}) == 16);
    CHECK(width_after(1).next({16, 15, 16, close, 0.01, true}) == 16);  // One has dropped out.
}

TEST_CASE("idle guards go once the rank has settled, or past a gap in the spectrum") {
    const std::vector<double> crowded(34, 0.9);
    const std::vector<double> far(34, 0.5);
    CHECK(width_after(5).next({30, 30, 64, crowded, 1e-4, true}) == 48);
    CHECK(width_after(5).next({30, 30, 64, crowded, 2e-2, true}) == 64);
    CHECK(width_after(5).next({30, 30, 64, far, 1e-2, true}) == 32);
    CHECK(width_after(5).next({30, 30, 64, far, 1e-4, false}) == 64);
}

TEST_CASE("over-relaxation starts at 1, favours weak dimensions, and ends after rises") {
    CHECK(Relaxation::of_dimension(1, 0) == 1);
    CHECK(Relaxation::of_guards(0) == 1);
    CHECK(Relaxation::of_dimension(0, 50) > 1);
    CHECK(Relaxation::of_dimension(0.9, 50) > Relaxation::of_dimension(0.1, 50));
    CHECK(Relaxation::of_dimension(1, 50) < 2);
    CHECK(Relaxation::of_guards(50) < 2);
    Relaxation relaxation;
    for (Index rise = 0; rise < Relaxation::most_rises; ++rise) {
        CHECK(relaxation.bold());
        relaxation.note_rise();
    }
    CHECK_FALSE(relaxation.bold());
}

Acceleration acceleration_after(int sweeps, double rate) {
    Acceleration acceleration;
    double progress = 0.01;
    for (int sweep = 0; sweep < sweeps; ++sweep, progress *= rate)
        acceleration.observe({progress, 0.5, 1, false, false});
    return acceleration;
}

TEST_CASE("only a slow solve gets more steps, and then momentum") {
    CHECK(acceleration_after(40, 0.5).steps() == 1);
    CHECK_FALSE(acceleration_after(40, 0.5).uses_momentum());
    CHECK(acceleration_after(4, 0.95).steps() == 2);
    CHECK_FALSE(acceleration_after(4, 0.95).uses_momentum());
    CHECK(acceleration_after(8, 0.95).uses_momentum());
    CHECK(acceleration_after(40, 0.95).steps() == Acceleration::most_steps);

    Acceleration solved = acceleration_after(4, 0.95);
    solved.observe({1e-3, 1e-3, 1, false, false});
    CHECK(solved.steps() == 1);
}

TEST_CASE("momentum restarts when the objective rises or the speed collapses") {
    for (const bool rose : {true, false}) {
        Acceleration acceleration = acceleration_after(30, 0.95);
        CHECK(acceleration.momentum() > 0.8);
        acceleration.observe({1e-3, 0.5, rose ? 1 : 0.01, rose, false});
        CHECK(acceleration.momentum() == 0);
    }
}

TEST_CASE("in a valley momentum passes 1 and takes over from thresholding") {
    const Acceleration early = acceleration_after(30, 1);
    const Acceleration late = acceleration_after(300, 1);
    CHECK(early.momentum() < 1);
    CHECK(late.momentum() > 1);
    CHECK_FALSE(early.carries(0.999));
    CHECK(late.carries(0.999));
    CHECK(late.weak_below() < 1e-3 * early.weak_below());
}

TEST_CASE("a thresholding step that swings is damped, and recovers") {
    Damping damping;
    for (const double drift : {1.0, -0.1, -0.1, 0.1}) damping.observe(drift);
    CHECK(damping.factor() == 1);
    for (const double drift : {-0.1, 0.1, -0.1}) damping.observe(drift);
    CHECK(damping.factor() > 2);
    for (int sweep = 0; sweep < 100; ++sweep) damping.observe(0.1);
    CHECK(damping.factor() == 1);
    damping.note_rise();
    CHECK(damping.factor() > 1);
}

TEST_CASE("failed tests grow rarer, and a shortfall is remembered for a while") {
    TestSchedule schedule;
    CHECK(schedule.likely(0.9, 1, false));
    CHECK_FALSE(schedule.likely(0.9, 1, true));
    schedule.note_shortfall(3);
    CHECK_FALSE(schedule.likely(0.5, 1, false));
    int tests = 0;
    for (int sweep = 0; sweep < 10'000; ++sweep) {
        schedule.next_sweep(1);
        if (!schedule.ready()) continue;
        ++tests;
        schedule.note_failure();
    }
    CHECK(tests > 100);
    CHECK(tests <= 200);
    CHECK(schedule.likely(0.9, 1, false));
}

TEST_CASE("a slow solve is tested only once its objective has levelled off") {
    TestSchedule schedule;
    Index sweeps = 0;
    const auto excess = [&] { return 1 / static_cast<double>(sweeps * sweeps); };
    do {
        ++sweeps;
        schedule.next_sweep(1 + excess());
    } while (sweeps < 2 || !schedule.level(1e-3));
    CHECK(excess() < 1e-4);
    CHECK(excess() > 3e-5);
}

TEST_CASE("headroom begins near the end of a crowded spectrum, within its budgets") {
    const std::vector<double> d{1000, 100, 10, 1};
    const std::vector<double> flat(4, 1e-4);
    const std::vector<double> steep(4, 1);
    Headroom headroom(1e-3);
    CHECK_FALSE(headroom.observe({d, steep, 1, 2000, 0.1, 0.99}));
    CHECK_FALSE(headroom.observe({d, steep, 1, 2000, 1e-4, 0.5}));
    CHECK(headroom.observe({d, steep, 1, 2000, 1e-4, 0.99}));
    CHECK(headroom.delta() == doctest::Approx(0.015));
    double lost = 0;
    for (const double value : d) lost += value * std::max(0.0, 1 - value / headroom.knee());
    CHECK(headroom.delta() * lost / 2000 == doctest::Approx(1.5e-4));

    Headroom careful(1e-3);
    careful.observe({d, flat, 1, 2000, 1e-4, 0.99});
    CHECK(careful.delta() < 0.005);
    CHECK(careful.excess() <= 2e-5);
}

TEST_CASE("headroom ends for good if the rank is bounded or no test passes") {
    const std::vector<double> ones(4, 1);
    for (const bool bounded : {true, false}) {
        Headroom headroom(1e-3);
        headroom.observe({ones, ones, 1, 10, 1e-4, 0.99});
        CHECK(headroom.observe({ones, ones, 1, 10, bounded ? 1e-4 : 1e-12, bounded ? 0 : 0.99}));
        CHECK_FALSE(headroom.observe({ones, ones, 1, 10, 1e-4, 0.99}));
        CHECK(headroom.delta() == 0);
    }
}

TEST_CASE("sweeps share a dear frame only near the minimum") {
    const double frame = FrameSharing::frame_cost(2000, 400, 25);
    CHECK(FrameSharing::pays(frame, frame, 0.01));
    CHECK_FALSE(FrameSharing::pays(frame, frame, 0.5));
    CHECK_FALSE(FrameSharing::pays(frame, 10 * frame, 0.01));
}

}  // namespace
}  // namespace fastsoftimpute::detail
