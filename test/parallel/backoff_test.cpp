#include "parallel/backoff.h"

#include <doctest/doctest.h>

#include <cmath>

namespace gausskl::test {
namespace {

// Plays calls on a made-up clock. team(now) is how long a team would take then.
struct Machine {
  impl::Backoff backoff;
  double now = 1000;

  struct Outcome {
    double calls = 0;
    double teams = 0;
    double stalls = 0;  // calls over three times as long as one thread's
    double seconds = 0;
  };

  Outcome play(double duration, double alone, auto team, double between_calls = 0) {
    Outcome outcome;
    for (const double end = now + duration; now < end; ++outcome.calls) {
      double taken = alone;
      if (backoff.allows_team(now, alone)) {
        taken = team(now);
        backoff.record(now, now + taken, alone);
        ++outcome.teams;
      }
      outcome.stalls += taken > 3 * alone ? 1 : 0;
      outcome.seconds += taken;
      now += taken + between_calls;
    }
    return outcome;
  }
};

// Two threads, of which one is away for the last `stall` seconds of each `period`.
auto two_threads(double alone, double period, double stall) {
  return [=](double now) {
    const double until_back = period - std::fmod(now, period);
    return alone / 2 + (until_back < stall + alone / 2 ? until_back : 0);
  };
}

TEST_CASE("backoff: beside a busy core or under a quota, stalls are rare and cost little") {
  for (const double alone : {10e-6, 26e-6, 100e-6, 500e-6}) {
    for (const double stall : {3e-3, 12e-3, 50e-3}) {
      CAPTURE(alone);
      CAPTURE(stall);
      const auto outcome = Machine().play(20, alone, two_threads(alone, 2 * stall, stall));
      CHECK(outcome.stalls > 0);
      CHECK(outcome.stalls < outcome.calls / 1000);
      CHECK(outcome.seconds < 1.05 * alone * outcome.calls);
    }
  }
}

TEST_CASE("backoff: an idle machine's odd stall costs it no teams") {
  Machine machine;
  const auto outcome = machine.play(10, 100e-6, two_threads(100e-6, 0.25, 4e-3));
  CHECK(outcome.stalls > 30);
  CHECK(outcome.teams == outcome.calls);
}

TEST_CASE("backoff: teams return within two seconds of the core, and the past is then forgotten") {
  Machine machine;
  const auto idle = [](double /*now*/) { return 50e-6; };
  const auto stalled = [](double /*now*/) { return 4e-3; };
  machine.play(60, 100e-6, stalled);
  machine.play(2.01, 100e-6, idle);
  const auto after = machine.play(1, 100e-6, idle);
  CHECK(after.teams == after.calls);
  CHECK(machine.play(0.02, 100e-6, stalled).teams == 3);
  CHECK(machine.play(0.1, 100e-6, idle).teams > 0);
}

TEST_CASE("backoff: long calls keep their teams while short ones run alone") {
  Machine machine;
  machine.play(1, 26e-6, [](double /*now*/) { return 4e-3; });
  CHECK(!machine.backoff.allows_team(machine.now, 26e-6));
  CHECK(machine.backoff.allows_team(machine.now, 10e-3));
}

TEST_CASE("backoff: calls that are too short to pay for waking a thread stop waking it") {
  const auto outcome = Machine().play(60, 20e-6, [](double /*now*/) { return 90e-6; }, 1e-3);
  CHECK(outcome.seconds < 1.05 * 20e-6 * outcome.calls);
}

}  // namespace
}  // namespace gausskl::test
