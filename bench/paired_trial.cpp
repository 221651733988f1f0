// The contenders for calls that take Gaussians pair by pair.
#include <cstring>

#include "inputs.h"
#include "peer_list.h"
#include "stored_array.h"
#include "support/reference.h"
#include "trial.h"

namespace gausskl::bench {
namespace {

using Role = Contender::Role;

template <class T, class S>
struct StoredBatch {
  int32_t form;
  size_t dim;
  StoredArray<T, S> mean;
  StoredArray<T, S> spread;
  Array<const S> mean_view = mean.input();
  Array<const S> spread_view = spread.input();
  std::span<const S> packed_mean = mean.stored();
  std::span<const S> packed_spread = spread.stored();

  StoredBatch(Gaussians<T>& from, Layout mean_layout, Layout spread_layout)
      : form(from.form),
        dim(from.dim),
        mean(from.mean, dim, mean_layout),
        spread(from.spread, from.length(), spread_layout) {}

  [[nodiscard]] auto view() const { return test::batch(form, dim, mean_view, spread_view); }
  // As a caller with plain containers makes it, whose layout the compiler knows.
  [[nodiscard]] auto packed() const { return test::batch(form, dim, packed_mean, packed_spread); }
  [[nodiscard]] size_t bytes() const { return mean.bytes() + spread.bytes(); }
};

// Always 0, but the processor must wait for `result` to learn that.
size_t zero_after(const auto& result) {
  uint32_t bits = 0;
  std::memcpy(&bits, &result, sizeof bits);
  uint32_t mask = 0;
  asm volatile("" : "+r"(mask));
  return bits & mask;
}

template <class T, class S>
class PairedRun {
 public:
  PairedRun(const Workload& w, Inputs<T> inputs)
      : w_(w),
        p_(inputs.p, layout(false), layout(is("shared_spread"))),
        q_(inputs.q, layout(is("one_to_many")), layout(is("one_to_many") || is("shared_spread"))),
        out_(w.count * (w.call == "terms" ? w.dim : 1)) {
    if (is("gathered")) indices_ = test::Random(2).indices(w.count, w.count);
    if (w.call == "gradient") {
      mean_gradient_.emplace(inputs.p.mean, w.dim, layout(false));
      spread_gradient_.emplace(inputs.p.spread, inputs.p.length(), layout(is("shared_spread")));
    } else if (w.call != "sum") {
      find_exact(inputs);
    }
  }

  Repeated ours(int threads) {
    const Options options{.threads = threads};
    if (w_.call == "symmetric") {
      return timed([=, this](const auto& p, const auto& q) {
        require_written(symmetric_kl(p, q, out_, options));
      });
    }
    if (w_.call == "terms") {
      return timed([=, this](const auto& p, const auto& q) {
        require_written(kl_terms(p, q, out_, options));
      });
    }
    if (mean_gradient_ && spread_gradient_) {
      return timed([options, mean = mean_gradient_->output(), spread = spread_gradient_->output()](
                       const auto& p, const auto& q) {
        require_written(kl_gradient(p, q, {.p_mean = mean, .p_spread = spread}, options));
      });
    }
    if (w_.call == "sum") {
      return timed([=, this](const auto& p, const auto& q) {
        const Result<double> sum = kl_sum(p, q, options);
        require_written(sum.status);
        out_.back() = static_cast<T>(sum.value);
      });
    }
    return timed(
        [=, this](const auto& p, const auto& q) { require_written(kl(p, q, out_, options)); });
  }

  // Empty if the peer does not cover this workload.
  Repeated peer(const PeerCalls<T>& calls, bool flat, int threads) {
    if (calls.choose == nullptr || p_.mean.is_transposed()) return {};
    const auto operand = [&](const StoredBatch<T, S>& side, Spread form) {
      return PeerOperand<T>{form,
                            side.mean.values(),
                            side.spread.values(),
                            side.mean.row_stride(),
                            side.spread.row_stride(),
                            indices_.empty() ? nullptr : indices_.data()};
    };
    scratch_.resize(2 * w_.dim * static_cast<size_t>(std::max(threads, 1)));
    const auto job = std::make_shared<PeerJob<T>>(
        PeerJob<T>{.dim = w_.dim,
                   .count = w_.count,
                   .p = operand(p_, spread_of(p_.form)),
                   .q = operand(q_, is("standard") ? Spread::standard_normal : spread_of(q_.form)),
                   .symmetric = w_.call == "symmetric",
                   .terms = w_.call == "terms",
                   .flat = flat,
                   .out = out_.data(),
                   .scratch = scratch_.data()});
    const PeerKernel<T> kernel = calls.choose(*job);
    if (kernel == nullptr) return {};
    if (w_.timing == "dependent") {
      return repeated([=, this] {
        kernel(*job);
        const size_t zero = zero_after(out_.back());
        job->p.mean += zero;
        job->p.spread += zero;
      });
    }
    if (threads <= 1 || w_.count < static_cast<size_t>(threads))
      return repeated([=] { kernel(*job); });
    return repeated([=] {
      share_out(threads, job->count, [&](size_t begin, size_t end) {
        kernel(part_of(*job, begin, end, (end * static_cast<size_t>(threads) - 1) / job->count));
      });
    });
  }

  Repeated reading(int threads) {
    if (!is_packed() || test::is_full(p_.form)) return {};
    return repeated([=, this, read = active_reader(), streams = is("standard") ? 2U : 4U] {
      share_out(threads, w_.count * w_.dim, [&](size_t begin, size_t end) {
        const void* arrays[]{&p_.packed_mean[begin], &p_.packed_spread[begin],
                             &q_.packed_mean[begin], &q_.packed_spread[begin]};
        benchmark::DoNotOptimize(read(arrays, streams, (end - begin) * sizeof(S)));
      });
    });
  }

  // Runs a contender once. The error is over the rows whose exact value is finite.
  std::optional<double> worst_error(const Repeated& contender) {
    std::ranges::fill(out_, NAN);
    contender(1);
    if (exact_.empty()) return {};
    const size_t width = out_.size() / w_.count;
    double worst = 0;
    for (size_t i = 0; i < exact_.size(); ++i) {
      if (!(exact_[i] > 0 && exact_[i] < std::numeric_limits<T>::max())) continue;
      const test::Quad result =
          std::accumulate(&out_[i * width], &out_[i * width] + width, test::Quad{0});
      const auto error = static_cast<double>(test::quad_abs(result / exact_[i] - 1));
      worst = std::max(worst, std::isfinite(error) ? error : 1);
    }
    return worst;
  }

  [[nodiscard]] double bytes() const {
    return static_cast<double>(p_.bytes() + (is("standard") ? 0 : q_.bytes()) +
                               out_.size() * sizeof(T));
  }

 private:
  [[nodiscard]] bool is(const char* operands) const { return w_.operands == operands; }
  [[nodiscard]] bool is_packed() const {
    return is("paired") || is("standard") || is("diagonal_q");
  }
  [[nodiscard]] Layout layout(bool shares) const {
    return shares ? Layout::shared : layout_for(w_.operands);
  }

  // Quad precision is slow, so the error is that of the first rows.
  void find_exact(const Inputs<T>& inputs) {
    const size_t cost = inputs.p.length() * (test::is_full(inputs.p.form) ? w_.dim : 16);
    const Gaussians<T> standard = test::Moments(w_.dim, 1).as<T>(GAUSSKL_VARIANCE);
    for (size_t i = 0; i < w_.count && (i * cost < 200'000) && cost < 3'000'000; ++i) {
      const size_t row = indices_.empty() ? i : static_cast<size_t>(indices_[i]);
      exact_.push_back(test::exact_kl(inputs.p, row, is("standard") ? standard : inputs.q,
                                      is("standard") ? 0 : row, w_.call == "symmetric")
                           .value);
    }
  }

  // Building the views is part of the call that is timed.
  template <class Call>
  Repeated timed(const Call& call) {
    Repeated calls;
    if (is("standard")) {
      calls = repeated([=, this] { call(p_.packed(), standard_normal); });
    } else if (is_packed()) {
      calls = repeated([=, this] { call(p_.packed(), q_.packed()); });
    } else if (indices_.empty()) {
      calls = repeated([=, this] { call(p_.view(), q_.view()); });
    } else {
      calls = repeated([=, this] { call(p_.view().gather(indices_), q_.view().gather(indices_)); });
    }
    if (w_.timing != "dependent") return calls;
    if (!is("paired") || w_.call == "gradient")
      throw std::runtime_error("dependent calls are timed on the values of paired operands");
    return repeated([=, this] {
      call(p_.packed(), q_.packed());
      const size_t zero = zero_after(out_.back());
      for (auto* array : {&p_.packed_mean, &p_.packed_spread})
        *array = {array->data() + zero, array->size()};
    });
  }

  static PeerJob<T> part_of(PeerJob<T> job, size_t begin, size_t end, size_t thread) {
    for (PeerOperand<T>* side : {&job.p, &job.q}) {
      if (side->indices != nullptr) {
        side->indices += begin;
      } else {
        side->mean += begin * side->mean_stride;
        side->spread += begin * side->spread_stride;
      }
    }
    job.count = end - begin;
    job.out += begin * (job.terms ? job.dim : 1);
    job.scratch += 2 * job.dim * thread;
    return job;
  }

  Workload w_;
  StoredBatch<T, S> p_, q_;
  std::optional<StoredArray<T>> mean_gradient_, spread_gradient_;
  std::vector<int64_t> indices_;
  std::vector<T> out_;
  std::vector<T> scratch_;
  std::vector<test::Quad> exact_;
};

template <class T, class S>
Trial trial_for(const Workload& w, Setting setting) {
  const auto run = std::make_shared<PairedRun<T, S>>(w, make_inputs<T>(w));
  Trial trial{.contenders = {}, .bytes = run->bytes(), .pairs = static_cast<double>(w.count)};
  const auto add = [&](const std::string& name, Role role, const Repeated& timed,
                       bool computes = true) {
    if (!timed) return;
    // Every contender holds `run`, which its closure points into.
    trial.contenders.push_back({name, role, [run, timed](size_t calls) { timed(calls); }});
    if (computes) trial.contenders.back().error = run->worst_error(timed);
  };
  add("gausskl", Role::kOurs, run->ours(setting.threads));
  // A gradient's peers are PyTorch's, in python_peers.py.
  if (!setting.has_peers || w.call == "gradient") return trial;
  for (const Peer* peer : active_peers()) {
    const Role role = peer->competes ? Role::kPeer : Role::kYardstick;
    add(name_of(*peer), role, run->peer(calls_of<T>(*peer), false, setting.peer_threads));
    if (w.count > 1)
      add(name_of(*peer, ", flat"), role,
          run->peer(calls_of<T>(*peer), true, setting.peer_threads));
  }
  add("reading only", Role::kYardstick, run->reading(setting.peer_threads), false);
  return trial;
}

}  // namespace

Trial paired_trial(const Workload& workload, Setting setting) {
  if (workload.type == "double") return trial_for<double, double>(workload, setting);
  if (workload.type == "float16") return trial_for<float, float16>(workload, setting);
  if (workload.type == "bfloat16") return trial_for<float, bfloat16>(workload, setting);
  return trial_for<float, float>(workload, setting);
}

}  // namespace gausskl::bench
