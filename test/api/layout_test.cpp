// A result depends only on its pair: not on position, count, strides or broadcasting.
#include <numeric>

#include "support/checks.h"

namespace gausskl::test {
namespace {

// Calls check(p, q, symmetric) on seeded operands of many dims and forms, some of whose rows take
// the careful path.
template <class T, class Check>
void each_operands(Check check) {
  Random random(1);
  std::vector<size_t> dims{48, 64, 80, 97, 128, 700, 2048, 2053};
  for (size_t dim = 1; dim <= 35; ++dim) dims.push_back(dim);
  for (const size_t dim : dims) {
    for (const int32_t form : kDiagonalForms) {
      CAPTURE(dim);
      CAPTURE(form);
      const size_t count =
          random.below(3) == 0 ? 2 + random.below(6) : 2048 / dim + 2 + random.below(9);
      Moments p = ordinary(random, dim, count);
      p.log_variance[random.below(dim * count)] = -80;
      const int32_t form_q = random.below(4) == 0 ? kDiagonalForms[random.below(6)] : form;
      check(p.as<T>(form), ordinary(random, dim, count).as<T>(form_q), random.below(3) == 0);
    }
  }
  for (const size_t dim : {1, 2, 3, 4, 5, 7, 8, 9, 13, 16, 17, 25, 32, 33, 41}) {
    for (const int32_t form : kFullForms) {
      CAPTURE(dim);
      CAPTURE(form);
      const size_t count = dim > 20 ? 5 : 35;
      const Factors p = Factors(dim, count).moved(random, 1, 0.5);
      Factors q = Factors(dim, count).moved(random, 1, 0.5);
      // A third of the pairs are close enough to be redone in double.
      const Factors near = p.moved(random, 1e-3, 1e-3);
      std::copy_n(near.mean.begin(), count / 3 * dim, q.mean.begin());
      std::copy_n(near.factor.begin(), count / 3 * dim * dim, q.factor.begin());
      check(p.as<T>(form), q.as<T>(form), form != GAUSSKL_COVARIANCE && random.below(3) == 0);
      check(p.as<T>(kDiagonalForms[random.below(6)]), q.as<T>(form), random.below(3) == 0);
    }
  }
}

TEST_CASE_TEMPLATE("strided, misaligned and read-only arrays that end at a guard page", T, float,
                   double) {
  each_operands<T>([](const Gaussians<T>& p, const Gaussians<T>& q, bool symmetric) {
    const std::vector<T> expected = values_of(p.view(), q.view(), symmetric);
    for (const size_t gap : {0, 3}) {
      const Guarded<T> mean_p(p.mean, p.dim, gap);
      const Guarded<T> spread_p(p.spread, p.length());
      const Guarded<T> mean_q(q.mean, q.dim);
      const Guarded<T> spread_q(q.spread, q.length(), gap * 8);
      const Guarded<T> out(std::vector<T>(p.count()), 1, gap, true);
      const auto a = batch(p.form, p.dim, mean_p.view(), spread_p.view());
      const auto b = batch(q.form, q.dim, mean_q.view(), spread_q.view());
      REQUIRE((symmetric ? symmetric_kl(a, b, out.view()) : kl(a, b, out.view())).ok());
      CHECK(same_bits(out.contents(), expected));
    }
  });
}

TEST_CASE_TEMPLATE("gathered, sliced, reversed and single pairs", T, float, double) {
  Random random(2);
  each_operands<T>([&](const Gaussians<T>& p, const Gaussians<T>& q, bool symmetric) {
    const size_t count = p.count();
    const std::vector<int64_t> i = random.indices(count + 3, count);
    const std::vector<int64_t> j = random.indices(count + 3, count);
    const std::vector<uint32_t> narrow(j.begin(), j.end());
    const std::vector<T> gathered =
        values_of(p.view().gather(i), q.view().gather(narrow), symmetric);
    CHECK(same_bits(gathered, values_of(p.take(i).view(), q.take(j).view(), symmetric)));
    CHECK(same_bits(
        values_of(p.view().gather(i).slice(2, 4), q.view().gather(narrow).slice(2, 4), symmetric),
        {gathered[2], gathered[3]}));

    const std::vector<T> all = values_of(p.view(), q.view(), symmetric);
    const size_t cut = random.below(count);
    CHECK(same_bits(values_of(p.view().slice(cut, count), q.view().slice(cut, count), symmetric),
                    {all.begin() + static_cast<ptrdiff_t>(cut), all.end()}));
    CHECK(
        same_bits(values_of(p.view().slice(cut, cut + 1), q.view().slice(cut, cut + 1), symmetric),
                  {all[cut]}));

    const auto reversed = [&](const Gaussians<T>& g) {
      const auto back = [&](const std::vector<T>& array, size_t length) {
        return rows(&array[array.size() - length], count,
                    elements(-static_cast<ptrdiff_t>(length)));
      };
      return batch(g.form, g.dim, back(g.mean, g.dim), back(g.spread, g.length()));
    };
    CHECK(same_bits(values_of(reversed(p), reversed(q), symmetric), {all.rbegin(), all.rend()}));
    if (symmetric) CHECK(same_bits(values_of(q.view(), p.view(), true), all));
  });
}

TEST_CASE_TEMPLATE("broadcast operands equal repeated ones", T, float, double) {
  each_operands<T>([](const Gaussians<T>& p, const Gaussians<T>& q, bool symmetric) {
    const auto agree = [&](const auto& a, const auto& b, const auto& plain_a, const auto& plain_b) {
      return same_bits(values_of(a, b, symmetric), values_of(plain_a, plain_b, symmetric));
    };
    const Gaussians<T> one_p = p.repeat(0, 1);
    const Gaussians<T> one_q = q.repeat(1, 1);
    const Gaussians<T> many_p = p.repeat(0, p.count());
    const Gaussians<T> many_q = q.repeat(1, p.count());
    CHECK(agree(p.view(), one_q.view(), p.view(), many_q.view()));
    CHECK(agree(one_p.view(), q.view(), many_p.view(), q.view()));

    const auto shared_p = batch(p.form, p.dim, p.mean, shared(one_p.spread));
    const auto shared_q = batch(q.form, q.dim, q.mean, shared(one_q.spread));
    const auto repeated_p = batch(p.form, p.dim, p.mean, many_p.spread);
    const auto repeated_q = batch(q.form, q.dim, q.mean, many_q.spread);
    CHECK(agree(shared_p, shared_q, repeated_p, repeated_q));
    CHECK(agree(p.view(), shared_q, p.view(), repeated_q));
    CHECK(agree(shared_p, standard_normal, repeated_p, standard_normal));

    if (is_full(p.form)) return;
    const std::vector<T> halves(p.mean.size(), 0.5);
    CHECK(agree(batch(p.form, p.dim, constant(T{0.5}), p.spread),
                diagonal(q.dim, q.mean, stddev(constant(T{0.5}))),
                batch(p.form, p.dim, halves, p.spread), diagonal(q.dim, q.mean, stddev(halves))));
  });
}

TEST_CASE_TEMPLATE("small calls equal their part of a large one", T, float, double) {
  each_operands<T>([](const Gaussians<T>& p, const Gaussians<T>& q, bool /*symmetric*/) {
    const auto one = q.view().slice(1, 2);
    const std::vector<T> paired = values_of(p.view(), q.view());
    const std::vector<T> to_one = values_of(p.view(), one);
    const std::vector<T> to_standard = values_of(p.view(), standard_normal);
    for (size_t count = 1; count <= std::min<size_t>(6, p.count()); ++count) {
      const auto few = p.view().slice(0, count);
      const auto front = [&](const std::vector<T>& all) {
        return std::vector(all.data(), all.data() + count);
      };
      CHECK(same_bits(values_of(few, q.view().slice(0, count)), front(paired)));
      CHECK(same_bits(values_of(few, one), front(to_one)));
      CHECK(same_bits(values_of(few, standard_normal), front(to_standard)));
    }
  });
}

TEST_CASE("calls larger than the cache equal small ones") {
  Random random(3);
  const auto repeated = [](const std::vector<float>& values) {
    std::vector<float> result;
    for (int i = 0; i < 64; ++i) result.insert(result.end(), values.begin(), values.end());
    return result;
  };
  for (const size_t dim : {3, 39, 128, 3000}) {
    CAPTURE(dim);
    const auto p = ordinary<float>(random, GAUSSKL_STDDEV, dim, 20'000 / dim);
    const auto q = ordinary<float>(random, GAUSSKL_STDDEV, dim, 20'000 / dim);
    const Gaussians<float> many_p{p.form, dim, repeated(p.mean), repeated(p.spread)};
    const Gaussians<float> many_q{q.form, dim, repeated(q.mean), repeated(q.spread)};
    CHECK(same_bits(values_of(many_p.view(), many_q.view()),
                    repeated(values_of(p.view(), q.view()))));
    CHECK(same_bits(values_of(many_p.view(), standard_normal),
                    repeated(values_of(p.view(), standard_normal))));
  }
}

TEST_CASE_TEMPLATE("kl_sum is the sum of kl", T, float, double) {
  each_operands<T>([](const Gaussians<T>& p, const Gaussians<T>& q, bool /*symmetric*/) {
    const std::vector<T> values = values_of(p.view(), q.view());
    const Quad sum = std::accumulate(values.begin(), values.end(), Quad{0});
    CHECK(Exact{sum, sum * 0x1p-49}.excess(kl_sum(p.view(), q.view()).value) <= 1);
  });
}

}  // namespace
}  // namespace gausskl::test
