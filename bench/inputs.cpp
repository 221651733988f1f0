#include "inputs.h"

#include <map>

namespace gausskl::bench {
namespace {

using test::Factors;
using test::Moments;
using test::Random;

constexpr size_t kClusters = 100;
constexpr double kCloseStep = 1e-3;
constexpr double kMostElements = 1 << 30;
constexpr size_t kSequenceLength = 32;

template <class Source>
struct Sources {
  Source p;
  Source q;
};

template <class Source>
void copy_row(Source& from, size_t row, Source& to) {
  for (size_t i = 0; i < from.arrays().size(); ++i) {
    const size_t length = from.arrays()[i]->size() / from.count();
    std::copy_n(&(*from.arrays()[i])[row * length], length, &(*to.arrays()[i])[row * length]);
  }
}

template <class Source>
Sources<Source> draw(const Workload& w) {
  Random random(1);
  const auto sample = [&](size_t count) {
    return Source(w.dim, count).moved(random, 1, w.data == "heavy" ? 1.5 : 0.5);
  };
  const bool has_close_rows = w.data == "close" || w.data == "mixed";
  if (has_close_rows) {
    Source q = w.operands == "standard" ? Source(w.dim, w.count) : sample(w.count);
    Source p = q.moved(random, kCloseStep, kCloseStep);
    Source unrelated = sample(w.data == "mixed" ? w.count : 0);
    for (size_t row = 0; row < unrelated.count(); ++row) {
      if (random.below(2) == 0) copy_row(unrelated, row, p);
    }
    return {p, q};
  }
  Source p = sample(w.count);
  if (w.data == "identical") repeat_rows(p, 1);
  if (w.data != "clustered") return {std::move(p), sample(w.is_scoring() ? w.queries : w.count)};
  repeat_rows(p, kClusters);
  return {p.moved(random, 0.1, 0.05), p.moved(random, 0.1, 0.05)};
}

void shift_log_variances(Moments& source, size_t row, double shift) {
  for (double& x : std::span(source.log_variance).subspan(row * source.dim, source.dim)) x += shift;
}
void shift_log_variances(Factors& source, size_t row, double shift) {
  const size_t length = source.dim * source.dim;
  const double scale = std::exp(shift / 2);
  for (double& x : std::span(source.factor).subspan(row * length, length)) x *= scale;
}

// Moves the variances far along T's range.
template <class T, class Source>
void rescale(const std::string& data, Sources<Source>& sources) {
  const std::map<std::string, double> shifts{
      {"tiny", std::log(1e-25)},
      {"huge", std::log(1e20)},
      {"collapsed", -50},
      {"apart", 25},
      {"extreme", 0.9 * std::log(std::numeric_limits<T>::min())}};
  if (!shifts.contains(data)) return;
  const double shift = shifts.at(data);
  if (data == "apart") {
    for (size_t row = 0; row < sources.p.count(); ++row)
      shift_log_variances(sources.p, row, row % 2 == 0 ? shift : -shift);
    return;
  }
  // Collapsed variances leave the means where they were. The rest are changes of units.
  const double unit = data == "collapsed" ? 1 : std::exp(shift / 2);
  for (Source* side : {&sources.p, &sources.q}) {
    for (size_t row = 0; row < side->count(); ++row) shift_log_variances(*side, row, shift);
    for (double& mean : side->mean) mean *= unit;
  }
}

// In a matrix, the dimension's row and column go with it.
template <class T>
void zero_variance(Gaussians<T>& g, size_t row, size_t i) {
  T* spread = &g.spread[row * g.length()];
  if (!test::is_full(g.form)) spread[i] = static_cast<T>(test::spread_for(g.form, -INFINITY));
  for (size_t j = 0; test::is_full(g.form) && j < g.dim; ++j)
    spread[i * g.dim + j] = spread[j * g.dim + i] = 0;
}

// Sequences of random lengths, padded to one length: half the rows, and the same on both sides.
template <class T>
void pad(Gaussians<T>& g, bool with_nan) {
  Random random(3);
  size_t length = 0;
  for (size_t row = 0; row < g.count(); ++row) {
    if (row % kSequenceLength == 0) length = random.below(kSequenceLength + 1);
    if (row % kSequenceLength < length) continue;
    std::fill_n(&g.mean[row * g.dim], g.dim, with_nan ? NAN : 0);
    if (with_nan) std::fill_n(&g.spread[row * g.length()], g.length(), NAN);
    for (size_t i = 0; !with_nan && i < g.dim; ++i) zero_variance(g, row, i);
  }
}

template <class T>
void spoil(const Workload& w, Inputs<T>& inputs) {
  for (size_t row = 50; row < w.count; row += 100) {
    if (w.data == "degenerate") zero_variance(inputs.p, row, 0);
    if (w.data == "invalid") inputs.p.spread[row * inputs.p.length()] = NAN;
  }
  Random random(4);
  for (Gaussians<T>* side : {&inputs.p, &inputs.q}) {
    const bool is_queries = w.is_scoring() && side == &inputs.q;
    if (w.data.ends_with("_padding") && !is_queries) pad(*side, w.data == "nan_padding");
    for (size_t row = 0; w.data == "zero_column" && row < side->count(); ++row) {
      zero_variance(*side, row, w.dim / 2);
      side->mean[row * w.dim + w.dim / 2] = 0;
    }
    for (size_t i = 0; w.data == "some_zeros" && i < side->mean.size(); ++i) {
      if (random.below(10) == 0) zero_variance(*side, i / w.dim, i % w.dim);
    }
  }
}

template <class T, class Source>
Inputs<T> inputs_from(const Workload& w) {
  Sources<Source> sources = draw<Source>(w);
  rescale<T>(w.data, sources);
  const int32_t q_form = w.operands == "diagonal_q" ? GAUSSKL_VARIANCE : w.form_id();
  Inputs<T> inputs{sources.p.template as<T>(w.form_id()), sources.q.template as<T>(q_form)};
  spoil(w, inputs);
  return inputs;
}

}  // namespace

template <class T>
Inputs<T> make_inputs(const Workload& workload) {
  Workload w = workload;
  w.count = std::max(w.count, w.queries);
  const bool full = test::is_full(w.form_id());
  const auto dim = static_cast<double>(w.dim);
  if (static_cast<double>(w.count) * dim * (full ? dim : 1) > kMostElements ||
      (full && w.dim > 4096)) {
    throw std::runtime_error("too large: the limits are 2^30 elements an array, and full dim 4096");
  }
  return full ? inputs_from<T, Factors>(w) : inputs_from<T, Moments>(w);
}

template Inputs<float> make_inputs(const Workload&);
template Inputs<double> make_inputs(const Workload&);

}  // namespace gausskl::bench
