// The tier that takes one logarithm for a row. It starts at a KL of dim/8, or dim/4 without FMA.
#include <numeric>
#include <string>

#include "support/rearranged.h"

namespace gausskl::test {
namespace {

// The log-ratio x on one side of 0 for which a term with equal means is `term`.
double log_ratio_for(double term, bool above) {
  double x = above ? 3 : -3;
  for (int step = 0; step < 30; ++step) x -= (std::expm1(x) - x - 2 * term) / std::expm1(x);
  return x;
}

// In a row of equal terms every rounding goes the same way.
TEST_CASE_TEMPLATE("a search among rows of equal terms near the threshold stays in the bound", T,
                   float, double) {
  Random random(1);
  const char* extended = std::getenv("GAUSSKL_TEST_ROUNDS");
  const int trials = 120 * (extended != nullptr ? std::stoi(extended) : 1);
  for (const int32_t form : {GAUSSKL_VARIANCE, GAUSSKL_STDDEV, GAUSSKL_PRECISION,
                             GAUSSKL_LOG_VARIANCE, GAUSSKL_LOG_STDDEV}) {
    for (const size_t dim : {24, 33, 48, 64, 79, 512, 1024}) {
      double worst = 0;
      std::array<double, 2> hardest{};
      for (int trial = 0; trial < trials; ++trial) {
        const double term = (trial % 4 < 2 ? 0.125 : 0.25) * (1 + 0.01 * random.bell());
        std::array logs{log_ratio_for(term, trial % 2 == 0), random.uniform(-3, 3)};
        if (2 * trial > trials)
          logs = {hardest[0] + 1e-4 * random.bell(), hardest[1] + 1e-2 * random.bell()};
        const auto p = static_cast<T>(spread_for(form, logs[0] + logs[1]));
        const auto q = static_cast<T>(spread_for(form, logs[1]));
        const T value = values_of(batch(form, dim, constant(T{0}), constant(p)),
                                  batch(form, dim, constant(T{0}), constant(q)))[0];
        const double excess =
            with_diagonal_bound<T>(exact_term({form, 0, p}, {form, 0, q}) * dim, form, form, dim)
                .excess(value);
        if (excess > worst) std::tie(worst, hardest) = std::pair(excess, logs);
      }
      CAPTURE(form);
      CAPTURE(dim);
      CHECK(worst <= 0.75);
    }
  }
}

// Rows of each kind that one tier or another is for.
template <class T>
std::array<Gaussians<T>, 2> rows_of_every_kind(Random& random, int32_t form, size_t dim,
                                               size_t each) {
  std::array<Gaussians<T>, 2> sides{{{form, dim, {}, {}}, {form, dim, {}, {}}}};
  const double widest = 0.65 * std::numeric_limits<T>::max_exponent;
  for (size_t row = 0; row < 10 * each; ++row) {
    const size_t kind = row / each;
    Moments p = ordinary(random, dim, 1);
    const double step = kind == 1 ? 1e-3 : kind == 2 ? 0.41 : 1;
    const double shift = kind == 3 ? random.uniform(-widest, widest) : 0;
    for (size_t i = 0; i < dim; ++i) {
      p.log_variance[i] += shift;
      p.mean[i] *= std::exp(shift / 2);
    }
    Moments q = p.moved(random, step, step);
    const size_t at = random.below(dim);
    if (kind == 4) p.log_variance[at] += random.uniform(-widest, widest);
    if (kind == 5) p.log_variance[at] = -HUGE_VAL;
    for (size_t i = 0; i < dim; ++i) {
      if (kind == 7 || (kind == 6 && i == at)) {
        p.log_variance[i] = q.log_variance[i] = -HUGE_VAL;
        q.mean[i] = p.mean[i];
      }
      // Their product is in range although the running one is not.
      if (kind == 8) p.log_variance[i] += i * 2 < dim ? -35 : 35;
    }
    if (kind == 9) p.mean[at] *= std::exp(widest / 2);
    for (size_t side = 0; side < 2; ++side) {
      const Gaussians<T> one = (side == 0 ? p : q).template as<T>(form);
      sides[side].mean.insert(sides[side].mean.end(), one.mean.begin(), one.mean.end());
      sides[side].spread.insert(sides[side].spread.end(), one.spread.begin(), one.spread.end());
    }
  }
  return sides;
}

TEST_CASE_TEMPLATE("a row's tier depends on the pair alone, whatever came before it", T, float,
                   double) {
  Random random(2);
  for (const int32_t form : kDiagonalForms) {
    for (const size_t dim : {20, 48, 70, 200}) {
      CAPTURE(form);
      CAPTURE(dim);
      const auto [p, q] = rows_of_every_kind<T>(random, form, dim, 3);
      CHECK(worst_excess(p, q) <= 1);
      std::vector<T> alone(p.count());
      for (size_t i = 0; i < p.count(); ++i)
        alone[i] = values_of(p.view().slice(i, i + 1), q.view().slice(i, i + 1))[0];

      // Long stretches of one kind change which tier is tried first.
      std::vector<int64_t> order;
      std::vector<T> expected;
      for (int stretch = 0; stretch < 24; ++stretch) {
        const size_t kind = random.below(10);
        for (size_t left = random.below(80); left > 0; --left) {
          order.push_back(static_cast<int64_t>(random.below(8) == 0 ? random.below(30)
                                                                    : 3 * kind + random.below(3)));
          expected.push_back(alone[static_cast<size_t>(order.back())]);
        }
      }
      const std::array sides{p.take(order), q.take(order)};
      CHECK(same_bits(values_of(sides[0].view(), sides[1].view()), expected));
      CHECK(same_bits(values_of(p.view().gather(order), q.view().gather(order)), expected));
      const std::array<Rearranged<T>, 4> columns{{{sides[0].mean, dim, Order::kFortran},
                                                  {sides[0].spread, dim, Order::kFortran},
                                                  {sides[1].mean, dim, Order::kFortran},
                                                  {sides[1].spread, dim, Order::kFortran}}};
      CHECK(same_bits(values_of(batch(form, dim, columns[0].view(), columns[1].view()),
                                batch(form, dim, columns[2].view(), columns[3].view())),
                      expected));
    }
  }
}

TEST_CASE_TEMPLATE("a spread whose variance would be subnormal keeps its digits", T, float,
                   double) {
  const double least = std::log(std::numeric_limits<T>::min());
  for (const int32_t form : kDiagonalForms) {
    for (const double below : {1.0, 6.0, 12.0}) {
      CAPTURE(form);
      CAPTURE(below);
      Moments p(128, 1);
      Moments q(128, 1);
      std::ranges::fill(p.log_variance, 1);
      p.log_variance[7] = least - below;
      q.log_variance[7] = least + 3;
      CHECK(worst_excess(p.as<T>(form), q.as<T>(GAUSSKL_VARIANCE)) <= 1);
    }
  }
}

// The loops skip range reduction for as long as spreads are close, which must change no bit.
TEST_CASE_TEMPLATE("close log-variances give the same bits after far ones as after close ones", T,
                   float, double) {
  Random random(3);
  for (const int32_t form : {GAUSSKL_LOG_VARIANCE, GAUSSKL_LOG_STDDEV}) {
    for (const size_t dim : {5, 32, 80}) {
      CAPTURE(form);
      CAPTURE(dim);
      const size_t count = 400;
      const Moments q = ordinary(random, dim, count);
      Moments p = q.moved(random, 1e-2, 0);
      // They drift apart, past where the exponent first steps.
      for (size_t i = 0; i < dim * count; ++i)
        p.log_variance[i] +=
            random.uniform(-0.4, 0.4) * static_cast<double>(i) / static_cast<double>(dim * count);
      const Gaussians<T> from = p.as<T>(form);
      const Gaussians<T> to = q.as<T>(form);
      CHECK(worst_excess(from, to) <= 1);
      std::vector<int64_t> backwards(count);
      std::iota(backwards.rbegin(), backwards.rend(), 0);
      std::vector<T> expected = values_of(from.take(backwards).view(), to.take(backwards).view());
      std::ranges::reverse(expected);
      CHECK(same_bits(values_of(from.view(), to.view()), expected));
    }
  }
}

TEST_CASE_TEMPLATE("the same point on both sides adds nothing, with shared spreads too", T, float,
                   double) {
  Random random(4);
  for (const int32_t form : kDiagonalForms) {
    CAPTURE(form);
    const size_t dim = 100;
    const size_t count = 150;
    Moments p = ordinary(random, dim, count);
    Moments q = ordinary(random, dim, count);
    for (size_t i = 0; i < dim * count; ++i) {
      p.log_variance[i] = i % dim == 9 ? -HUGE_VAL : p.log_variance[i % dim];
      q.log_variance[i] = i % dim == 9 ? -HUGE_VAL : q.log_variance[i % dim];
      // Every seventh pair's points differ.
      if (i % dim == 9 && i / dim % 7 != 0) p.mean[i] = q.mean[i];
    }
    const Gaussians<T> from = p.as<T>(form);
    const Gaussians<T> to = q.as<T>(form);
    CHECK(worst_excess(from, to) <= 1);
    const std::vector<T> values = values_of(from.view(), to.view());
    CHECK(std::ranges::count(values, std::numeric_limits<T>::infinity()) == (count + 6) / 7);
    const Gaussians<T> one_from = from.repeat(0, 1);
    const Gaussians<T> one_to = to.repeat(0, 1);
    CHECK(same_bits(values_of(batch(form, dim, from.mean, shared(one_from.spread)),
                              batch(form, dim, to.mean, shared(one_to.spread))),
                    values));
  }
}

TEST_CASE("two negative spreads in one lane do not hide each other") {
  for (const int32_t form : {GAUSSKL_VARIANCE, GAUSSKL_STDDEV, GAUSSKL_PRECISION}) {
    for (const bool in_p : {true, false}) {
      const std::vector<float> means(128, 9);
      std::vector<float> damaged(128, 1);
      damaged[0] = damaged[16] = -1;
      const auto bad = batch(form, 128, means, damaged);
      const auto good = batch(form, 128, constant(0.0F), constant(1.0F));
      CHECK((in_p ? kl_sum(bad, good) : kl_sum(good, bad)).status.code == GAUSSKL_NEGATIVE_SPREAD);
    }
  }
}

}  // namespace
}  // namespace gausskl::test
