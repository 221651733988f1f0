// Decides when a call is better off without its threads. It reads no clock, so tests can play it
// any history. All times are in seconds.
#pragma once

#include <algorithm>

namespace gausskl::impl {

// A team waits for its slowest member, and one that has lost its core is away for milliseconds.
// So teams earn credit with the time that they save, and pay heavily for the time that they lose.
// When the credit runs out, short calls run alone for a while, and then teams get another try.
class Backoff {
 public:
  // `alone` is roughly how long the call would take on one thread.
  [[nodiscard]] bool allows_team(double now, double alone) const {
    return now >= paused_until_ || alone > kWorthAStall * stall_;
  }

  // A team ran from `start` to `end`, where one thread would have taken `alone`.
  void record(double start, double end, double alone) {
    if (start < paused_until_) return;
    const double lost = end - start - alone;
    credit_ = std::min(credit_ - (lost > 0 ? kWeightOfLoss * lost : lost), kMostCredit);
    if (credit_ == kMostCredit) pause_ = 0;
    if (credit_ >= 0) return;
    stall_ = std::min(lost, kLongestStall);
    pause_ = std::min(std::max(kPausePerStall * lost, kGrowth * pause_), kLongestPause);
    paused_until_ = end + pause_;
    credit_ = kFirstCredit;
  }

 private:
  // A thread that has half a core wins back about what it loses. That is no gain worth the stalls.
  static constexpr double kWeightOfLoss = 8;
  // Enough to wake sleeping threads, and not enough for one of the scheduler's time slices.
  static constexpr double kFirstCredit = kWeightOfLoss * 0.5e-3;
  // Enough for one such slice now and then on an idle machine.
  static constexpr double kMostCredit = kWeightOfLoss * 10e-3;
  // So failed tries take at most a sixteenth of the time, and less as the pauses grow.
  static constexpr double kPausePerStall = 16;
  static constexpr double kGrowth = 4;
  static constexpr double kLongestPause = 2;
  // A call this many times as long as a stall loses little by meeting one.
  static constexpr double kWorthAStall = 2;
  // A CPU quota's usual period. Anything longer was a stopped process.
  static constexpr double kLongestStall = 0.1;

  double credit_ = kFirstCredit;
  double stall_ = 0;
  double pause_ = 0;
  double paused_until_ = 0;
};

}  // namespace gausskl::impl
