// Extreme scales, padding and zero variances, which scoring calls handle without the paired
// kernels.
#include "bank/checks.h"

namespace gausskl::test {
namespace {

constexpr size_t kQueries = 40;

// Compares every result with the paired call's, and the status with the Gaussians that it rejects.
template <class T>
void check_against_paired(const Gaussians<T>& queries, const Gaussians<T>& items, Score score) {
  std::vector<int64_t> valid;
  std::vector<T> own(std::max(queries.count(), items.count()));
  const Status of_queries =
      kl(queries.view(), queries.view(), std::span(own).first(queries.count()));
  const Status of_items = kl(items.view(), items.view(), std::span(own).first(items.count()));
  for (size_t i = 0; i < items.count(); ++i) {
    if (own[i] == 0) valid.push_back(static_cast<int64_t>(i));
  }
  const auto check_status = [&](const Status& status) {
    const Status& first = of_queries.ok() ? of_items : of_queries;
    CHECK(status.code == first.code);
    CHECK(status.first_invalid == first.first_invalid);
    CHECK(status.invalid_count == of_queries.invalid_count + of_items.invalid_count);
  };

  if (score != Score::item_to_query) {
    std::vector<T> matrix(queries.count() * items.count(), -1);
    check_status(score == Score::symmetric
                     ? pairwise_symmetric_kl(queries.view(), items.view(), matrix, {.threads = 3})
                     : pairwise_kl(queries.view(), items.view(), matrix, {.threads = 3}));
    CHECK(same_bits(matrix, all_pairs(queries.view(), items.view(), score, {.threads = 1})));
    // Both sides may use their whole bound. A matrix here has κ·dim under 1e3.
    const bool full = is_full(queries.form) || is_full(items.form);
    const double epsilon = std::numeric_limits<T>::epsilon();
    const double allowed = !full                      ? (256 + 64) * epsilon
                           : std::is_same_v<T, float> ? 2e-4
                                                      : 32e3 * epsilon;
    size_t wrong = 0;
    for (size_t query = 0; query < queries.count(); ++query) {
      const std::vector<T> paired = paired_row(queries.view(), query, items.view(), score);
      for (size_t i = 0; i < paired.size(); ++i) {
        const T value = matrix[query * paired.size() + i];
        const bool right = std::isnan(paired[i])
                               ? same_bits<T>({value}, {paired[i]})
                               : value == paired[i] || std::abs(value / paired[i] - 1) <= allowed;
        wrong += right ? 0 : 1;
      }
    }
    CHECK(wrong == 0);
  }

  // Either way of keeping the best.
  const size_t k = score == Score::symmetric ? 30 : 7;
  Found<T> found(queries.count() * k);
  check_status(
      nearest(queries.view(), items.view(), score, k, found.values, found.indices, {.threads = 3}));
  CHECK(found == brute_force(queries.view(), items.view(), score, k));
  // A lone query's report comes straight from the paired kernels.
  const auto lone = queries.view().slice(0, 1);
  Found<T> of_lone(k);
  const Status status =
      nearest(lone, items.view(), score, k, of_lone.values, of_lone.indices, {.threads = 3});
  CHECK(of_lone == brute_force(lone, items.view(), score, k));
  if (of_queries.ok() || of_queries.first_invalid > 0) {
    CHECK(status.code == of_items.code);
    CHECK(status.operand == (of_items.ok() ? 0 : GAUSSKL_Q));
    CHECK(status.first_invalid == of_items.first_invalid);
    CHECK(status.invalid_count == of_items.invalid_count);
  }

  const Status of_bank = make_bank(items.view(), score, {.threads = 3}).status;
  CHECK(of_bank.code == of_items.code);
  CHECK(of_bank.invalid_count == of_items.invalid_count);
  const Gaussians<T> stored = items.take(valid);
  const Result<Bank> bank = make_bank(stored.view(), score);
  for (const size_t count : {size_t{2}, size_t{13}}) {
    const auto few = queries.view().slice(0, count);
    CHECK(from_bank(bank.value, few, k) == brute_force(few, stored.view(), score, k));
  }
}

// Splits one batch, so that the queries are like the items.
template <class T>
void check_split(const Gaussians<T>& g, Score score) {
  std::vector<int64_t> rows(g.count());
  std::iota(rows.begin(), rows.end(), 0);
  const auto cut = rows.begin() + kQueries;
  check_against_paired(g.take({rows.begin(), cut}), g.take({cut, rows.end()}), score);
}

TEST_CASE_TEMPLATE("scoring diagonal Gaussians of any scale", T, float, double) {
  Random random(1);
  const double widest = std::log(std::numeric_limits<T>::max()) - 4;
  size_t turn = 0;
  for (const int32_t form : kDiagonalForms) {
    // Logarithmic forms reach past the type's own range.
    const double beyond = form_info(form).power == 1 && !form_info(form).logarithmic ? 1.1
                          : form == GAUSSKL_PRECISION                                ? 1
                                                                                     : 1.6;
    for (const double level :
         {-beyond * widest, -0.7 * widest, -0.3 * widest, 0.3 * widest, 0.6 * widest, widest}) {
      for (const int kind : {0, 1, 2}) {
        CAPTURE(form);
        CAPTURE(level);
        CAPTURE(kind);
        const size_t dim = 4 + random.below(9);
        Moments moments = ordinary(random, dim, kQueries + 300);
        // The means are scaled too, or are not, or only the queries' variances are.
        for (size_t i = 0; i < (kind == 2 ? kQueries * dim : moments.mean.size()); ++i) {
          const double shift = i % dim == 1 ? 0 : level;
          moments.log_variance[i] += shift;
          if (kind == 0) moments.mean[i] *= std::exp(shift / 2);
        }
        check_split(moments.as<T>(form), kScores[(turn + turn / 3) % 3]);
        ++turn;
      }
    }
  }
}

TEST_CASE_TEMPLATE("scoring full Gaussians of any scale", T, float, double) {
  Random random(2);
  size_t turn = 0;
  for (const int32_t form : kFullForms) {
    for (const double share : {-0.4, 0.4}) {
      for (const bool scales_means : {true, false}) {
        CAPTURE(form);
        CAPTURE(share);
        constexpr size_t kDim = 4;
        Factors factors = Factors(kDim, kQueries + 300).moved(random, 1, 0.3);
        const double unit = std::pow(std::numeric_limits<T>::max(), share);
        for (size_t i = 0; i < factors.factor.size(); ++i)
          factors.factor[i] *= i / kDim % kDim == 1 ? 1 : unit;
        for (size_t i = 0; i < factors.mean.size() && scales_means; ++i)
          factors.mean[i] *= i % kDim == 1 ? 1 : unit;
        check_split(factors.as<T>(form), kScores[turn++ % 3]);
      }
    }
  }
}

TEST_CASE_TEMPLATE("scoring items whose scales lie either side of the queries'", T, float, double) {
  Random random(5);
  for (const Score score : kScores) {
    for (const int32_t form : {GAUSSKL_VARIANCE, GAUSSKL_COVARIANCE}) {
      Gaussians<T> g = ordinary<T>(random, form, 5, kQueries + 300);
      for (size_t i = kQueries * g.length(); i < g.spread.size(); ++i)
        g.spread[i] *= i / g.length() % 2 == 0 ? 0x1p36F : 0x1p-36F;
      check_split(g, score);
    }
  }
}

enum class Flaw : uint8_t {
  kNanRows,
  kNegativeOrInfinite,
  kOnePoint,
  kManyPoints,
  kConstantColumn,
  kColumnOfLabels,  // more of them than a frame keeps as common supports
  kScatteredZeros,
  kScatteredDeadUnits,
  kCount
};

template <class T>
void spoil(Random& random, Flaw flaw, Gaussians<T>& g) {
  const auto zero = static_cast<T>(spread_for(g.form, -HUGE_VAL));
  for (size_t row = 0; row < g.count(); ++row) {
    for (size_t column = 0; column < g.dim; ++column) {
      T& mean = g.mean[row * g.dim + column];
      T& spread = g.spread[row * g.dim + column];
      const bool scattered = flaw == Flaw::kScatteredZeros || flaw == Flaw::kScatteredDeadUnits;
      const bool in_column = flaw == Flaw::kConstantColumn || flaw == Flaw::kColumnOfLabels;
      if (!(scattered ? random.below(10) == 0 : in_column ? column == 2 : row % 2 == 1)) continue;
      if (flaw == Flaw::kNanRows) {
        mean = spread = NAN;
      } else if (flaw == Flaw::kNegativeOrInfinite) {
        if (column == 3)
          (row % 4 == 1 ? mean : spread) =
              g.form == GAUSSKL_STDDEV && row % 4 == 3 ? -1 : -zero - INFINITY;
      } else {
        spread = zero;
        if (flaw == Flaw::kOnePoint || flaw == Flaw::kScatteredDeadUnits)
          mean = row % 3 == 0 ? -0.0F : 0.0F;
        if (in_column) mean = flaw == Flaw::kConstantColumn ? 3 : static_cast<T>(random.below(20));
      }
    }
  }
}

TEST_CASE_TEMPLATE("scoring with padding and zero variances", T, float, double) {
  Random random(3);
  for (size_t number = 0; number < 3 * static_cast<size_t>(Flaw::kCount); ++number) {
    CAPTURE(number);
    const size_t dim = number % 2 == 0 ? 5 : 24;
    Gaussians<T> g = ordinary<T>(random, kDiagonalForms[number % 7 % 6], dim,
                                 kQueries + (dim == 5 ? 2500 : 600));
    spoil(random, static_cast<Flaw>(number / 3), g);
    check_split(g, kScores[number % 3]);
  }
}

TEST_CASE_TEMPLATE("scoring full Gaussians with padding, and against points", T, float, double) {
  Random random(4);
  for (size_t number = 0; number < 8; ++number) {
    CAPTURE(number);
    const Score score = kScores[number % 3];
    Gaussians<T> g = ordinary<T>(random, kFullForms[number % 4], 5, kQueries + 600);
    for (size_t row = 1; row < g.count(); row += 2)
      std::fill_n(&g.spread[row * g.length()], g.length(), number < 4 ? T{0} : T{NAN});
    check_split(g, score);

    Gaussians<T> diagonal = ordinary<T>(random, kDiagonalForms[number % 6], 5, 300);
    spoil(random, static_cast<Flaw>(number), diagonal);
    const Gaussians<T> few = g.take(random.indices(kQueries, 100));
    number % 2 == 0 ? check_against_paired(few, diagonal, score)
                    : check_against_paired(diagonal.take(random.indices(kQueries, 100)), g, score);
  }
}

}  // namespace
}  // namespace gausskl::test
