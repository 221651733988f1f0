// Gradients that use what their pairs share, or that are summed over some of them.
#include "support/full_gradients.h"
#include "support/units.h"

namespace gausskl::test {
namespace {

template <class T, class P, class Q>
Status differentiate(const P& p, const Q& q, const std::vector<T>& weights, bool symmetric,
                     Four<T>& g, const Options& options = {}) {
  const Gradients<T> out{g[0], g[1], g[2], g[3]};
  return symmetric ? symmetric_kl_gradient(p, q, weights, out, options)
                   : kl_gradient(p, q, weights, out, options);
}

TEST_CASE_TEMPLATE("many means with shared matrices get the sums of their pairs' gradients", T,
                   float, double) {
  Random random(10);
  size_t trial = 0;
  each_full_pair_of_forms([&](int32_t form_p, int32_t form_q) {
    const size_t dim = ++trial % 31 == 0 ? 64 : trial % 7 == 0 ? 25 : 4 + random.below(6);
    const size_t count = trial % 29 == 0 ? 4200 : dim > 9 ? 70 : 150;
    const bool symmetric = random.below(3) == 0;
    CAPTURE(dim);
    const std::vector<int> units =
        random.below(3) == 0 ? any_units<T>(random, dim) : std::vector<int>(dim);
    const std::array sides{in_units(ordinary<T>(random, form_p, dim, 1), units),
                           in_units(ordinary<T>(random, form_q, dim, 1), units)};
    std::array each{sides[0].repeat(0, count), sides[1].repeat(0, count)};
    for (T& mean : each[0].mean) mean *= static_cast<T>(random.bell());
    std::vector<T> weights(count);
    for (T& weight : weights) weight = static_cast<T>(random.below(4)) / 0x1p20F;
    // Padding across two blocks, equal means, and a weight that is far from the others.
    for (size_t row = 60; row < 67; ++row) {
      weights[row] = 0;
      each[1].mean[row * dim] = NAN;
    }
    std::copy_n(each[1].mean.begin(), dim, each[0].mean.begin());
    weights[5] = std::numeric_limits<T>::min();

    Four<T> rows{each[0].mean, each[0].spread, each[1].mean, each[1].spread};
    REQUIRE(differentiate(each[0].view(), each[1].view(), weights, symmetric, rows).written());
    Four<T> g{each[0].mean, sides[0].spread, each[1].mean, sides[1].spread};
    const Status status = differentiate(batch(form_p, dim, each[0].mean, shared(sides[0].spread)),
                                        batch(form_q, dim, each[1].mean, shared(sides[1].spread)),
                                        weights, symmetric, g);
    CHECK(status.invalid_count == 7);
    CHECK(status.first_invalid == 60);
    CHECK(same_bits(g[0], rows[0]));
    CHECK(same_bits(g[2], rows[2]));
    for (const size_t input : {1, 3})
      CHECK(worst_sum_excess(g[input], rows[input],
                             [&](size_t i) { return i % g[input].size(); }) <= 1);
  });
}

TEST_CASE(
    "small float factors meet the bound at every dim, whatever their signs, units and neighbours") {
  Random random(13);
  for (size_t dim = 5; dim <= 33; ++dim) {
    CAPTURE(dim);
    const auto form = [&] {
      return random.below(2) == 0 ? GAUSSKL_CHOLESKY : GAUSSKL_UPPER_CHOLESKY;
    };
    const double step = dim % 3 == 0 ? 1e-5 : 0.5;
    const std::vector<int> units =
        dim % 2 == 0 ? any_units<float>(random, dim) : std::vector<int>(dim);
    const Factors factors = Factors(dim, 11).moved(random, 1, 0.5);
    Gaussians<float> p = in_units(factors.as<float>(form()), units);
    Gaussians<float> q = in_units(factors.moved(random, step, step).as<float>(form()), units);
    for (Gaussians<float>* side : {&p, &q}) {
      const size_t column = random.below(dim);
      for (size_t i = 0; i < dim; ++i)
        side->spread[10 * dim * dim +
                     (side->form == GAUSSKL_CHOLESKY ? i * dim + column : column * dim + i)] *= -1;
    }
    CHECK(worst_gradient_excess(p, q, false, 10) <= 1);
    for (const std::vector<float>& g : gradients_of(p, p)) CHECK(g == std::vector<float>(g.size()));

    // Each kind of fault, in rows 0 to 5.
    const Four<float> clean = gradients_of(p, q);
    const auto corner = [&](const Gaussians<float>& g, bool held) {
      return (g.form == GAUSSKL_CHOLESKY) == held ? dim * (dim - 1) : dim - 1;
    };
    p.spread[corner(p, false)] = -1e-30F;
    q.spread[p.length() + corner(q, false)] = 1;
    p.spread[2 * p.length()] = q.spread[3 * p.length()] = 0;
    p.spread[4 * p.length() + corner(p, true)] = INFINITY;
    q.mean[5 * dim] = NAN;
    CHECK(kl_gradient(p.view(), q.view(), {}).invalid_count == 6);
    const Four<float> spoilt = gradients_of(p, q);
    for (size_t input = 0; input < 4; ++input) {
      const auto rest = static_cast<ptrdiff_t>(clean[input].size() / 11 * 6);
      CHECK(std::all_of(spoilt[input].begin(), spoilt[input].begin() + rest,
                        [](float x) { return std::isnan(x); }));
      CHECK(std::equal(spoilt[input].begin() + rest, spoilt[input].end(),
                       clean[input].begin() + rest));
    }
  }
}

TEST_CASE_TEMPLATE("a large factor against a diagonal q meets the bound in any layout", T, float,
                   double) {
  Random random(11);
  for (const int32_t form_q : kDiagonalForms) {
    const int32_t form = form_q % 2 == 0 ? GAUSSKL_CHOLESKY : GAUSSKL_UPPER_CHOLESKY;
    const size_t dim = 49 + random.below(8);
    CAPTURE(form_q);
    const std::vector<int> units =
        form_q > GAUSSKL_LOG_STDDEV ? any_units<T>(random, dim) : std::vector<int>(dim);
    Gaussians<T> p = in_units(ordinary<T>(random, form, dim, 2), units);
    const Gaussians<T> q = in_units(ordinary<T>(random, form_q, dim, 2), units);
    p.spread.back() = -p.spread.back();
    CHECK(worst_gradient_excess(p, q, false, 1) <= 1);

    const std::vector<T> expected = gradients_of(p, q)[1];
    const auto transposed = [dim](const std::vector<T>& matrices) {
      std::vector<T> result(matrices.size());
      for (size_t i = 0; i < result.size(); ++i)
        result[i - i % (dim * dim) + i % dim * dim + i / dim % dim] = matrices[i];
      return result;
    };
    const auto d = static_cast<ptrdiff_t>(dim);
    const Strides by_columns{d * d, d, 1};
    const std::vector<T> columns = transposed(p.spread);
    const auto as_columns = batch(form, dim, p.mean, strided(columns.data(), 2, by_columns));
    std::vector<T> out(expected.size());
    REQUIRE(kl_gradient(as_columns, q.view(), {.p_spread = out}).ok());
    CHECK(out == expected);
    REQUIRE(
        kl_gradient(as_columns, q.view(), {.p_spread = strided(out.data(), 2, by_columns)}).ok());
    CHECK(out == transposed(expected));

    const Gaussians<T> first = p.repeat(0, 1);
    CHECK(worst_sum_excess(gradients_of(first, q)[1], gradients_of(p.repeat(0, 2), q)[1],
                           [&](size_t i) { return i % p.length(); }) <= 1);

    p.spread[form == GAUSSKL_CHOLESKY ? dim - 1 : dim] = 1;
    CHECK(kl_gradient(p.view(), q.view(), {.p_spread = out}).invalid_count == 1);
    CHECK(std::isnan(out[0]));
    CHECK(out.back() == expected.back());
  }
}

TEST_CASE_TEMPLATE("an output's strides of 0 sum the gradient, with the same bits on any threads",
                   T, float, double) {
  Random random(12);
  for (const auto& [form, dim, count, group] :
       {std::tuple<int32_t, size_t, size_t, size_t>{GAUSSKL_LOG_VARIANCE, 1, 70'001, 7},
        {GAUSSKL_STDDEV, 3, 30'000, 2},
        {GAUSSKL_VARIANCE, 37, 3000, 1000},
        {GAUSSKL_PRECISION, 40'000, 5, 2},
        {GAUSSKL_CHOLESKY, 3, 9000, 50}}) {
    CAPTURE(form);
    const Gaussians<T> p = ordinary<T>(random, form, dim, count);
    const Gaussians<T> q = ordinary<T>(random, form, dim, count);
    const Four<T> rows = gradients_of(p, q);
    const auto length = static_cast<ptrdiff_t>(p.length());
    const ptrdiff_t line = is_full(form) ? static_cast<ptrdiff_t>(dim) : 0;
    // By group, by place in the group, and over everything; then with each row as one number.
    std::vector<Strides> layouts{
        {0, 1, line, group, length}, {length, 1, line, group, 0}, {0, 1, line}};
    if (!is_full(form))
      layouts.insert(layouts.end(), {{1, 0}, {0, 0, 0, group, 1}, {1, 0, 0, group, 0}, {0, 0}});
    for (const Strides& strides : layouts) {
      const auto place = [&](size_t i) {
        const size_t row = i / p.length();
        const size_t size = strides.group == 0 ? p.count() : strides.group;
        return row / size * strides.group_stride + row % size * strides.row +
               i % p.length() * strides.element;
      };
      const size_t size = 1 + std::max(place(rows[1].size() - 1), place(group * p.length() - 1));
      const auto with = [&](int threads) {
        Four<T> g{p.mean, std::vector<T>(size, -7), std::vector<T>(p.dim), {}};
        const Gradients<T> out{g[0], strided(g[1].data(), p.count(), strides),
                               strided(g[2].data(), p.count(), {0})};
        REQUIRE(kl_gradient(p.view(), q.view(), out, {.threads = threads}).ok());
        return g;
      };
      const Four<T> g = with(1);
      CHECK(g == with(3));
      CHECK(g[0] == rows[0]);
      CHECK(worst_sum_excess(g[1], rows[1], place) <= 1);
      CHECK(worst_sum_excess(g[2], rows[2], [&](size_t i) { return i % p.dim; }) <= 1);
    }
  }
}

TEST_CASE(
    "a sum by strides reports infinities of both signs, and spoils only an invalid pair's place") {
  std::vector<float> mean{1, -1, 2, 3};
  const std::vector<float> of_q{0, 0, 1, 1};
  const auto p = diagonal(1, mean, variance(constant(1.0F)));
  const auto q = diagonal(1, constant(0.0F), variance(of_q));
  std::vector<float> out(2);
  const Gradients<float> by_twos{strided(out.data(), 4, {.row = 0, .group = 2, .group_stride = 1})};
  CHECK(kl_gradient(p, q, by_twos).code == GAUSSKL_UNDEFINED_SUM);
  CHECK(out[1] == 5);
  mean[0] = NAN;
  CHECK(kl_gradient(p, q, by_twos).code == GAUSSKL_NAN_INPUT);
  CHECK(std::isnan(out[0]));
  CHECK(out[1] == 5);
  // Values are never summed that way.
  CHECK(kl(p, q, strided(out.data(), 4, {0})).code == GAUSSKL_OUTPUT_SIZE);
}

}  // namespace
}  // namespace gausskl::test
