// Searches for the float inputs whose full-covariance KL errs most, and fails if any reaches half
// the contract's bound. GAUSSKL_ISA chooses the instruction set, and GAUSSKL_SEARCH_SEED the seed.
//
//     search-full-guard [SECONDS_PER_DIM [DIM...]]
//
// It climbs over the parameters of structured matrices, and then over single entries. A pair that
// the guard refuses is computed in double and scores nothing, so the climb ends at the guard's
// edge.
#include <bit>
#include <cstdio>
#include <cstdlib>
#include <ctime>
#include <numbers>
#include <optional>

#include "support/reference.h"

namespace gausskl::test {
namespace {

using Matrix = Square<double>;

constexpr double kBound = 1e-4;
constexpr double kLeastBoundedKl = 1e-7;

enum Family : uint8_t {
  kToeplitz,
  kEquicorrelated,
  kKernel,
  kThinDirection,
  kPairOnBackground,
  kTwoLevels,
  kSigns,
  kFamilyCount
};
constexpr std::array kFamilyNames{"Toeplitz",       "equicorrelated",     "kernel",
                                  "thin direction", "pair on background", "two levels",
                                  "signs"};

// How one Gaussian is made from the other.
enum Change : uint8_t { kMean, kScale, kRankOne, kNoise, kDiagonalOnly, kDamping, kChangeCount };

struct Recipe {
  Family family;
  Change change;
  int32_t form_p;
  int32_t form_q;
  bool of_precision;  // whether the family describes the inverse
  bool exchanged;
  uint64_t seed;
  // Each in [0, 1].
  double thinness, shape, weak, scale, step;
};

std::optional<Matrix> cholesky(const Matrix& matrix) {
  Matrix lower(matrix.dim);
  for (size_t i = 0; i < matrix.dim; ++i) {
    for (size_t j = 0; j <= i; ++j) {
      double rest = matrix(i, j);
      for (size_t k = 0; k < j; ++k) rest -= lower(i, k) * lower(j, k);
      if (i == j && !(rest > 0)) return std::nullopt;
      lower(i, j) = i == j ? std::sqrt(rest) : rest / lower(j, j);
    }
  }
  return lower;
}

Matrix inverse_from(const Matrix& lower) {
  const Matrix inverse = lower.inverted();
  return inverse.transposed() * inverse;
}

Matrix family_matrix(const Recipe& r, size_t dim) {
  Random random(r.seed);
  const auto size = static_cast<double>(dim);
  const double thin = std::pow(10, -2.6 * r.thinness);
  // Its square is about one rounding, so a run of such terms is all lost or all rounded up.
  const double weak = std::pow(10, -2.5 - 1.5 * r.weak);
  const size_t pattern = random.below(3);
  std::vector<double> v(dim);
  for (size_t i = 0; i < dim; ++i)
    v[i] = pattern == 0 ? random.bell() : (pattern == 1 ? i % 2 : 2 * i / dim) == 0 ? 1 : -1;
  double squares = 0;
  for (const double x : v) squares += x * x;
  const auto entry = [&](size_t i, size_t j) -> double {
    const auto distance = static_cast<double>(i - j);
    const double unit = i == j ? 1 : 0;
    const double along = v[i] * v[j] / squares;
    switch (r.family) {
      case kToeplitz:
        return std::pow(1 - thin, distance) *
               std::cos(pattern == 0 ? std::numbers::pi * r.shape * distance : 0);
      case kEquicorrelated:
        return i == j ? 1 : pattern == 0 ? (thin - 1) / size : 1 - thin;
      case kKernel: {
        const double x = distance / std::pow(size, r.shape);
        const std::array shapes{std::exp(-x * x), (1 + x) * std::exp(-x), 1 / (1 + x * x)};
        return shapes[pattern] + thin * unit;
      }
      case kThinDirection:
        return unit - (1 - thin) * along;
      case kPairOnBackground: {
        const size_t first = dim - std::min(dim, 2 + pattern * pattern);
        if (i == j) return 1;
        if (j >= first) return 1 - thin;
        return i < first ? 0 : i % 2 == 0 ? weak : weak * (2 * r.shape - 1.5);
      }
      case kTwoLevels:
        return unit - (1 - thin) * along + std::pow(size, -r.shape);
      case kSigns: {
        // Hadamard's signs keep the norm far below that of the magnitudes.
        const double share =
            r.shape * (1 - thin) / std::sqrt(static_cast<double>(std::bit_ceil(dim)));
        const double sign = std::popcount(i & j) % 2 == 0 ? 1 : -1;
        return unit + share * sign - (1 - r.shape) * (1 - thin) * along;
      }
      case kFamilyCount:
        break;
    }
    std::abort();
  };
  Matrix matrix(dim);
  for (size_t i = 0; i < dim; ++i) {
    for (size_t j = 0; j <= i; ++j) matrix(i, j) = matrix(j, i) = (1 + r.scale) * entry(i, j);
  }
  return matrix;
}

// The direction that rounding disturbs most, one deviation long, by inverse iteration.
std::vector<double> thinnest(const Matrix& lower, Random& random) {
  const size_t dim = lower.dim;
  std::vector<double> x(dim);
  for (double& entry : x) entry = random.bell();
  for (int round = 0;; ++round) {
    std::vector<double> y = x;
    double squares = 0;
    for (size_t i = 0; i < dim; ++i) {
      for (size_t k = 0; k < i; ++k) y[i] -= lower(i, k) * y[k];
      y[i] /= lower(i, i);
      squares += y[i] * y[i];
    }
    for (size_t i = 0; i < dim; ++i) x[i] /= std::sqrt(squares), y[i] /= std::sqrt(squares);
    if (round == 6) return x;
    for (size_t i = dim; i-- > 0;) {
      x[i] = y[i] / lower(i, i);
      for (size_t k = 0; k < i; ++k) y[k] -= lower(i, k) * x[i];
    }
  }
}

struct Pair {
  Gaussians<float> p;
  Gaussians<float> q;
};

// `matrix` is the covariance, or with `is_precision` its inverse.
std::optional<Gaussians<float>> spelled(int32_t form, Matrix matrix, bool is_precision,
                                        const std::vector<double>& mean) {
  const FormInfo& info = form_info(form);
  const bool inverts = is_precision != (is_full(form) && info.power < 0);
  if (inverts) {
    const auto lower = cholesky(matrix);
    if (!lower) return std::nullopt;
    matrix = inverse_from(*lower);
  }
  if (info.factor != Factor::none) {
    const auto lower = cholesky(matrix);
    if (!lower) return std::nullopt;
    matrix = info.factor == Factor::upper ? lower->transposed() : *lower;
  }
  Gaussians<float> result{form, matrix.dim, {mean.begin(), mean.end()}, {}};
  if (is_full(form)) result.spread.assign(matrix.entries.begin(), matrix.entries.end());
  for (size_t i = 0; i < matrix.dim && !is_full(form); ++i)
    result.spread.push_back(static_cast<float>(spread_for(form, std::log(matrix(i, i)))));
  return result;
}

std::optional<Pair> cook(const Recipe& r, size_t dim) {
  Random random(r.seed + 1);
  const Matrix a = family_matrix(r, dim);
  const auto lower = cholesky(a);
  if (!lower) return std::nullopt;
  const std::vector<double> x = thinnest(*lower, random);
  const double step = std::pow(10, 6 * r.step - 3.5);
  const double shift = r.seed % 2 == 0 ? step : -step / (1 + step);
  Matrix b = a;
  std::vector<double> mean(dim);
  for (size_t i = 0; i < dim; ++i) {
    if (r.change == kMean || r.change == kDamping) mean[i] = step * x[i];
    for (size_t j = 0; j <= i; ++j) {
      if (r.change == kScale) b(i, j) *= 1 + shift;
      if (r.change == kRankOne) b(i, j) += shift * x[i] * x[j];
      if (r.change == kNoise) b(i, j) += step * random.bell() / (30 * static_cast<double>(dim));
      if (r.change == kDiagonalOnly) b(i, j) *= i == j ? 1 + shift : 0;
      if (r.change == kDamping) b(i, j) *= (i == j ? 1 : r.weak) * (r.seed % 2 == 0 ? 1.3 : 0.7);
      b(j, i) = b(i, j);
    }
  }
  const auto p = spelled(r.form_p, r.exchanged ? b : a, r.of_precision, mean);
  const auto q = spelled(r.form_q, r.exchanged ? a : b, r.of_precision, std::vector<double>(dim));
  if (!p || !q) return std::nullopt;
  return Pair{*p, *q};
}

// The error as a share of the bound, against the same inputs in double.
double score(const Pair& pair) {
  const auto widened = [](const Gaussians<float>& g) {
    return Gaussians<double>{
        g.form, g.dim, {g.mean.begin(), g.mean.end()}, {g.spread.begin(), g.spread.end()}};
  };
  const Options options{.threads = 1};
  const double exact = kl_sum(widened(pair.p).view(), widened(pair.q).view(), options).value;
  if (!(exact >= kLeastBoundedKl && exact < 1e30)) return 0;
  const double error = std::abs(kl_sum(pair.p.view(), pair.q.view(), options).value - exact);
  return std::isnan(error) ? HUGE_VAL : error / (kBound * exact);
}

Recipe random_recipe(Random& random) {
  const auto full = [&] { return kFullForms[random.below(kFullForms.size())]; };
  const auto any = [&] { return forms[random.below(forms.size())].id; };
  const auto unit = [&] { return random.uniform(0, 1); };
  Recipe r{};
  r.family = static_cast<Family>(random.below(kFamilyCount));
  r.change = static_cast<Change>(random.below(kChangeCount));
  r.form_p = full();
  r.form_q = random.below(2) == 0 ? r.form_p : random.below(2) == 0 ? full() : any();
  r.of_precision = (r.form_p == GAUSSKL_PRECISION_MATRIX) != (random.below(8) == 0);
  if (random.below(3) == 0) std::swap(r.form_p, r.form_q);
  r.exchanged = random.below(2) == 0;
  r.seed = random.below(1 << 30);
  for (double* knob : {&r.thinness, &r.shape, &r.weak, &r.scale, &r.step}) *knob = unit();
  return r;
}

Recipe nudged(Recipe r, Random& random) {
  const double size = std::pow(10, random.uniform(-4, -0.5));
  for (double* knob : {&r.thinness, &r.shape, &r.weak, &r.scale, &r.step}) {
    if (random.below(2) == 0) *knob = std::clamp(*knob + size * random.bell(), 0.0, 1.0);
  }
  return r;
}

// Moves one entry of p, q or both, keeping matrices symmetric or triangular.
Pair nudged(Pair pair, Random& random) {
  const size_t dim = pair.p.dim;
  // Late rows come oftener, since changing them disturbs fewer of the roundings already gained.
  const size_t i = std::max(random.below(dim), random.below(dim));
  const size_t j = random.below(i + 1);
  const bool of_mean = random.below(8) == 0;
  const size_t sides = 1 + random.below(3);
  const double change = random.bell() * std::pow(10, random.uniform(-7.2, -1));
  const double relative = random.below(2) == 0 ? 1 : 0;
  for (Gaussians<float>* g : {sides & 1 ? &pair.p : nullptr, sides & 2 ? &pair.q : nullptr}) {
    if (g == nullptr) continue;
    const auto move = [&](float& x, double unit) {
      x = static_cast<float>(x + change * (relative * x + (1 - relative) * unit));
    };
    const Factor factor = form_info(g->form).factor;
    if (of_mean) {
      move(g->mean[i], pair.p.mean[j] - pair.q.mean[j]);
    } else if (!is_full(g->form)) {
      move(g->spread[i], 1);
    } else {
      if (factor != Factor::upper) move(g->spread[i * dim + j], g->spread[i * dim + i]);
      if (factor == Factor::upper) move(g->spread[j * dim + i], g->spread[i * dim + i]);
      if (factor == Factor::none) g->spread[j * dim + i] = g->spread[i * dim + j];
    }
  }
  return pair;
}

struct Find {
  Recipe recipe;
  Pair pair;
  double score = 0;

  // Returns whether `pair` was worse, and so replaced it.
  bool consider(const Recipe& its_recipe, const std::optional<Pair>& candidate) {
    if (!candidate) return false;
    const double its_score = test::score(*candidate);
    if (its_score <= score) return false;
    *this = {its_recipe, *candidate, its_score};
    return true;
  }
};

// Large dims afford few climbs, so half of them start from `leads`: what did best at earlier dims.
Find search(size_t dim, double seconds, const std::vector<Recipe>& leads, Random& random) {
  // Processor time, so that a busy machine searches as far.
  const auto end = std::clock() + static_cast<std::clock_t>(seconds * CLOCKS_PER_SEC);
  // Repeats a step until it has failed `patience` times running.
  const auto climb = [&](size_t patience, auto step) {
    for (size_t failures = 0; failures < patience && std::clock() < end;)
      failures = step() ? 0 : failures + 1;
  };
  Find worst;
  while (std::clock() < end) {
    Find find;
    const auto try_recipe = [&](const Recipe& r) { return find.consider(r, cook(r, dim)); };
    if (leads.empty() || random.below(2) == 0) {
      climb(1 + random.below(20), [&] { return try_recipe(random_recipe(random)); });
    } else {
      const Recipe& lead = leads[random.below(leads.size())];
      climb(20, [&] { return try_recipe(nudged(lead, random)); });
    }
    if (find.score == 0) continue;
    climb(10 + 2000 / dim, [&] { return try_recipe(nudged(find.recipe, random)); });
    if (find.score > worst.score / 4)
      climb(dim <= 64 ? 2000 : 20000 / dim,
            [&] { return find.consider(find.recipe, nudged(find.pair, random)); });
    if (find.score > worst.score) worst = find;
  }
  return worst;
}

}  // namespace
}  // namespace gausskl::test

int main(int argc, char** argv) {
  using namespace gausskl;
  using namespace gausskl::test;
  const double seconds = argc > 1 ? std::atof(argv[1]) : 5;
  std::vector<size_t> dims{1, 2, 3, 4, 5, 6, 8, 12, 16, 17, 24, 32, 48, 49, 64, 128, 256, 512};
  if (argc > 2) dims.clear();
  for (int i = 2; i < argc; ++i) dims.push_back(std::strtoul(argv[i], nullptr, 10));
  const char* seed = std::getenv("GAUSSKL_SEARCH_SEED");
  Random random(seed != nullptr ? std::strtoul(seed, nullptr, 10) : 1);
  double worst = 0;
  std::printf("%s\ndim  share of the bound  KL        forms, and where the climb began\n",
              gausskl_active_isa());
  std::vector<Recipe> leads;
  for (const size_t dim : dims) {
    const Find find = search(dim, seconds, leads, random);
    if (find.score == 0) continue;
    leads.push_back(find.recipe);
    const auto& [p, q] = find.pair;
    const double value = kl_sum(p.view(), q.view()).value;
    // Quad precision takes too long for the largest.
    const double share =
        dim <= 128 ? exact_kl(p, 0, q, 0).excess(static_cast<float>(value)) : find.score;
    std::printf("%3zu  %-18.3f  %-8.2g  %s, %s; %s\n", dim, share, value, form_info(p.form).name,
                form_info(q.form).name, kFamilyNames[find.recipe.family]);
    std::fflush(stdout);
    worst = std::max(worst, share);
  }
  return worst > 0 && worst < 0.5 ? EXIT_SUCCESS : EXIT_FAILURE;
}
