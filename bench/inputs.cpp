#include "inputs.h"

namespace gausskl::bench {
namespace {

using test::Moments;
using test::Random;

constexpr size_t kClusters = 100;
constexpr double kCloseStep = 1e-3;
constexpr double kMostElements = 1 << 30;

template <class T, class Source>
Inputs<T> draw(const Workload& w, const Source& standard) {
  Random random(1);
  const bool close = w.data == "close";
  const auto sample = [&] { return standard.moved(random, 1, w.data == "heavy" ? 1.5 : 0.5); };
  if (close && w.operands == "standard") {
    const Gaussians<T> p =
        standard.moved(random, kCloseStep, kCloseStep).template as<T>(w.form_code());
    return {p, p};
  }
  Source p = sample();
  const auto as_inputs = [&](const Source& a, const Source& b) {
    return Inputs<T>{a.template as<T>(w.form_code()), b.template as<T>(w.form_code())};
  };
  // Scoring needs only a few Gaussians on the second side.
  const Source few(w.dim, w.is_scoring() ? w.queries : 0);
  if (w.is_scoring() && (w.data == "far" || w.data == "heavy")) {
    return as_inputs(p, few.moved(random, 1, w.data == "heavy" ? 1.5 : 0.5));
  }
  if (close) return as_inputs(p, p.moved(random, kCloseStep, kCloseStep));
  if (w.data == "identical") repeat_rows(p, 1);
  if (w.data != "clustered") return as_inputs(p, sample());
  repeat_rows(p, kClusters);
  return as_inputs(p.moved(random, 0.1, 0.05), p.moved(random, 0.1, 0.05));
}

}  // namespace

template <class T>
Inputs<T> make_inputs(const Workload& workload) {
  Workload w = workload;
  w.count = std::max(w.count, w.queries);
  const bool full = test::is_full(w.form_code());
  const auto dim = static_cast<double>(w.dim);
  if (static_cast<double>(w.count) * dim * (full ? dim : 1) > kMostElements ||
      (full && w.dim > 4096)) {
    throw std::runtime_error("too large: the limits are 2^30 elements an array, and full dim 4096");
  }
  Inputs<T> inputs =
      full ? draw<T>(w, test::Factors(w.dim, w.count)) : draw<T>(w, Moments(w.dim, w.count));
  if (w.data == "degenerate" || w.data == "invalid") {
    const double point = full ? 0 : test::spread_for(inputs.p.form, -INFINITY);
    for (size_t row = 50; row < w.count; row += 100) {
      inputs.p.spread[row * inputs.p.length()] = static_cast<T>(w.data == "invalid" ? NAN : point);
    }
  }
  return inputs;
}

template Inputs<float> make_inputs(const Workload&);
template Inputs<double> make_inputs(const Workload&);

}  // namespace gausskl::bench
