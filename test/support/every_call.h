// Runs every kind of call on inputs large enough for threads, and keeps all that they write.
#pragma once

#include "support/checks.h"

namespace gausskl::test {

class EveryCall {
 public:
  EveryCall() {
    Random random(1);
    for (const auto& [form, dim, count] :
         {std::tuple<int32_t, size_t, size_t>{GAUSSKL_STDDEV, 24, 5000},
          {GAUSSKL_LOG_VARIANCE, 140'000, 1},
          {GAUSSKL_COVARIANCE, 16, 300},
          {GAUSSKL_PRECISION_MATRIX, 40, 12}}) {
      operands_.push_back(
          {ordinary<float>(random, form, dim, count), ordinary<float>(random, form, dim, count)});
    }
    // Subnormal inputs, a subnormal result, and a matrix that needs the careful code.
    auto& [p, q] = operands_[0];
    p.spread[4000 * 24] = 1e-40F;
    q.spread[4000 * 24] = 3e-40F;
    p.mean[4000 * 24] = q.mean[4000 * 24];
    p.mean[4001 * 24] = 1e-20F;
    q.mean[4001 * 24] = 0;
    q.spread[4001 * 24] = p.spread[4001 * 24];
    operands_[2][0].spread[0] = 0;
  }

  [[nodiscard]] std::vector<float> run(const Options& options) const {
    std::vector<float> all;
    const auto keep = [&](size_t size, auto call) {
      std::vector<float> out(size, -1);
      const Status status = call(out);
      all.insert(all.end(), out.begin(), out.end());
      all.insert(all.end(),
                 {static_cast<float>(status.code), static_cast<float>(status.invalid_count)});
    };
    for (const auto& sides : operands_) {
      const auto p = sides[0].view();
      const auto q = sides[1].view();
      const size_t count = p.count();
      const size_t few = std::min<size_t>(count, 50);
      std::vector<int64_t> indices(few * 3);
      keep(count, [&](auto& out) { return kl(p, q, out, options); });
      keep(count, [&](auto& out) { return symmetric_kl(p, q, out, options); });
      if (!is_full(sides[0].form))
        keep(count * p.dim(), [&](auto& out) { return kl_terms(p, q, out, options); });
      keep(2, [&](auto& out) {
        const Result<double> sum = kl_sum(q, standard_normal, options);
        std::memcpy(out.data(), &sum.value, sizeof sum.value);
        return sum.status;
      });
      keep(sides[0].length(),
           [&](auto& out) { return kl_gradient(q, q.slice(0, 1), {.q_spread = out}, options); });
      keep(few * count, [&](auto& out) { return pairwise_kl(p.slice(0, few), q, out, options); });
      keep(few * 3, [&](auto& out) {
        return nearest(p.slice(0, few), q, Score::symmetric, 3, out, indices, options);
      });
      keep(few * 3, [&](auto& out) {
        const Result<Bank> bank = make_bank(q, Score::query_to_item, options);
        return bank.status.ok() ? bank.value.nearest(p.slice(0, few), 3, out, indices, options)
                                : bank.status;
      });
    }
    for (const auto& sides : operands_) add_small_calls(sides, options, all);
    return all;
  }

  /// Made once, with the results of one thread.
  static const std::pair<EveryCall, std::vector<float>>& shared() {
    static const auto made = [] {
      const EveryCall calls;
      return std::pair(calls, calls.run({.threads = 1}));
    }();
    return made;
  }

  static bool gives_the_same_bits(const Options& options = {}) {
    return same_bits(shared().first.run(options), shared().second);
  }

 private:
  static void add_small_calls(const std::array<Gaussians<float>, 2>& sides, const Options& options,
                              std::vector<float>& all) {
    const auto keep = [&](const auto& p, const auto& q) {
      std::vector<float> out(p.count(), -1);
      all.push_back(static_cast<float>(kl(p, q, out, options).code));
      all.insert(all.end(), out.begin(), out.end());
    };
    // Some have the subnormal rows.
    const auto& [p, q] = sides;
    const size_t end = std::min<size_t>(p.count(), 4002);
    for (const size_t count : {1, 2, 40}) {
      const size_t begin = end - std::min(count, end);
      keep(p.view().slice(begin, end), q.view().slice(begin, end));
    }
    // These copy the most: spaced or gathered rows, to be converted.
    const auto spaced = [](const auto& values) { return rows(values.data(), 100, elements(3)); };
    const auto softplus = batch(GAUSSKL_SOFTPLUS_STDDEV, 2, spaced(p.mean), spaced(p.mean));
    const auto logarithms = batch(GAUSSKL_LOG_STDDEV, 2, spaced(q.mean), spaced(q.mean));
    const std::vector<int64_t> picks = Random(2).indices(100, 100);
    keep(softplus, logarithms);
    keep(softplus.gather(picks), logarithms);
  }

  std::vector<std::array<Gaussians<float>, 2>> operands_;
};

}  // namespace gausskl::test
