// The contenders for calls that take Gaussians pair by pair.
#include <numeric>

#include "inputs.h"
#include "support/reference.h"
#include "trial.h"

namespace gausskl::bench {
namespace {

using Role = Contender::Role;

// One array, laid out as the workload asks. S is how gausskl gets it; peers always get T.
template <class T, class S>
struct Laid {
  std::vector<T> values;
  std::vector<S> halves;
  size_t length;
  size_t stride;

  Laid(std::vector<T>& packed, size_t row_length, size_t row_stride)
      : length(row_length), stride(row_stride) {
    if constexpr (!std::is_same_v<T, S>) test::to_halves<S>(packed);
    const size_t count = stride == 0 ? 1 : packed.size() / length;
    values.resize(std::max(length, count * stride));
    for (size_t i = 0; i < count; ++i)
      std::copy_n(&packed[i * length], length, &values[i * stride]);
    // The reference reads the packed rows, so a shared row is repeated there.
    for (size_t i = length; stride == 0 && i < packed.size(); ++i) packed[i] = packed[i - length];
    if constexpr (!std::is_same_v<T, S>) halves = test::to_halves<S>(values);
  }

  [[nodiscard]] const std::vector<S>& stored() const {
    if constexpr (std::is_same_v<T, S>) return values;
    if constexpr (!std::is_same_v<T, S>) return halves;
  }
  [[nodiscard]] Array<const S> view() const {
    if (stride == 0) return shared(stored());
    return stride == length ? detail::view(stored())
                            : rows(stored().data(), values.size() / stride, elements(stride));
  }
};

template <class T, class S>
class PairedRun {
 public:
  explicit PairedRun(const Workload& w)
      : w_(w),
        inputs_(make_inputs<T>(w)),
        mean_p_(lay(inputs_.p.mean, w.dim, false)),
        spread_p_(lay(inputs_.p.spread, inputs_.p.length(), is("shared_spread"))),
        mean_q_(lay(inputs_.q.mean, w.dim, is("one_to_many"))),
        spread_q_(
            lay(inputs_.q.spread, inputs_.p.length(), is("one_to_many") || is("shared_spread"))),
        out_(w.count * (w.call == "terms" ? w.dim : 1)) {
    if (is("gathered")) indices_ = test::Random(2).indices(w.count, w.count);
    // Quad precision is slow, so the error is that of the first rows.
    const size_t cost = inputs_.p.length() * (test::is_full(inputs_.p.form) ? w.dim : 16);
    const Gaussians<T> standard = test::Moments(w.dim, 1).as<T>(GAUSSKL_VARIANCE);
    for (size_t i = 0; i < w.count && (i * cost < 200'000) && cost < 3'000'000; ++i) {
      const size_t row = indices_.empty() ? i : static_cast<size_t>(indices_[i]);
      exact_.push_back(test::exact_kl(inputs_.p, row, is("standard") ? standard : inputs_.q,
                                      is("standard") ? 0 : row, w.call == "symmetric")
                           .value);
    }
    form_ = inputs_.p.form;
    inputs_ = {};
  }

  // Building the views is part of the call that is timed.
  template <class Call>
  std::function<void(size_t)> timed(Call call) const {
    const auto p = [this] { return test::batch(form_, w_.dim, mean_p_view_, spread_p_view_); };
    const auto q = [this] { return test::batch(form_, w_.dim, mean_q_view_, spread_q_view_); };
    if (standard_) return repeated([=] { call(p(), standard_normal); });
    if (indices_.empty()) return repeated([=] { call(p(), q()); });
    return repeated([=, this] { call(p().gather(indices_), q().gather(indices_)); });
  }

  std::function<void(size_t)> ours(int threads) {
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
    if (w_.call == "gradient") {
      scratch_.resize(mean_p_.length * w_.count +
                      (spread_p_.stride == 0 ? 1 : w_.count) * spread_p_.length);
      const auto mean = std::span(scratch_).first(mean_p_.length * w_.count);
      const auto spread = std::span(scratch_).subspan(mean.size());
      return timed([=](const auto& p, const auto& q) {
        require_written(kl_gradient(p, q, {.p_mean = mean, .p_spread = spread}, options));
      });
    }
    if (w_.call == "sum") {
      return timed([=, this](const auto& p, const auto& q) {
        const Result<double> sum = kl_sum(p, q, options);
        require_written(sum.status);
        out_[0] = static_cast<T>(sum.value);
      });
    }
    return timed(
        [=, this](const auto& p, const auto& q) { require_written(kl(p, q, out_, options)); });
  }

  // Empty if the peer does not cover this workload.
  std::function<void(size_t)> peer(bool (*run)(const PeerJob<T>&, bool), bool flat, int threads) {
    const auto operand = [&](const auto& mean, const auto& spread) {
      return PeerOperand<T>{mean.values.data(), spread.values.data(), mean.stride, spread.stride,
                            indices_.empty() ? nullptr : indices_.data()};
    };
    scratch_.resize(2 * w_.dim * static_cast<size_t>(std::max(threads, 1)));
    const PeerJob<T> job{form_,
                         w_.dim,
                         w_.count,
                         operand(mean_p_, spread_p_),
                         operand(mean_q_, spread_q_),
                         standard_,
                         w_.call == "symmetric",
                         w_.call == "terms",
                         out_.data(),
                         scratch_.data()};
    // The full peers know no standard normal.
    if ((standard_ && test::is_full(form_)) || !run(job, flat)) return {};
    if (threads <= 1 || w_.count < static_cast<size_t>(threads))
      return repeated([=] { run(job, flat); });
    return repeated([=] {
      share_out(threads, job.count, [&](size_t begin, size_t end) {
        PeerJob<T> part = job;
        for (PeerOperand<T>* side : {&part.p, &part.q}) {
          if (side->indices != nullptr) {
            side->indices += begin;
          } else {
            side->mean += begin * side->mean_stride;
            side->spread += begin * side->spread_stride;
          }
        }
        part.count = end - begin;
        part.out += begin * (job.terms ? job.dim : 1);
        part.scratch += 2 * job.dim * ((end * static_cast<size_t>(threads) - 1) / job.count);
        run(part, flat);
      });
    });
  }

  template <Isa kIsa>
  std::function<void(size_t)> reading(int threads) const {
    if (!is("paired") && !standard_) return {};
    return repeated([=, this] {
      share_out(threads, w_.count * w_.dim, [&](size_t begin, size_t end) {
        const void* arrays[]{&mean_p_.stored()[begin], &spread_p_.stored()[begin],
                             &mean_q_.stored()[begin], &spread_q_.stored()[begin]};
        benchmark::DoNotOptimize(
            read_only<kIsa>(arrays, standard_ ? 2 : 4, (end - begin) * sizeof(S)));
      });
    });
  }

  // Of the results now in out_, over the rows whose exact value is finite.
  [[nodiscard]] double worst_error() const {
    const size_t width = out_.size() / w_.count;
    double worst = 0;
    for (size_t i = 0; i < exact_.size(); ++i) {
      if (!(exact_[i] > 0 && exact_[i] < INFINITY)) continue;
      const test::Quad result =
          std::accumulate(&out_[i * width], &out_[i * width] + width, test::Quad{0});
      const auto error = static_cast<double>(test::quad_abs(result / exact_[i] - 1));
      worst = std::max(worst, std::isfinite(error) ? error : 1);
    }
    return worst;
  }
  [[nodiscard]] bool has_reference() const {
    return !exact_.empty() && w_.call != "sum" && w_.call != "gradient";
  }

  [[nodiscard]] double bytes() const {
    const auto of = [&](const auto& laid) {
      return laid.length * (laid.stride == 0 ? 1 : w_.count) * sizeof(S);
    };
    return static_cast<double>(of(mean_p_) + of(spread_p_) +
                               (standard_ ? 0 : of(mean_q_) + of(spread_q_)) +
                               out_.size() * sizeof(T));
  }

 private:
  [[nodiscard]] bool is(const char* operands) const { return w_.operands == operands; }
  Laid<T, S> lay(std::vector<T>& packed, size_t length, bool shares) const {
    return {packed, length, shares ? 0 : is("strided") ? 2 * length : length};
  }

  Workload w_;
  Inputs<T> inputs_;
  Laid<T, S> mean_p_, spread_p_, mean_q_, spread_q_;
  Array<const S> mean_p_view_ = mean_p_.view(), spread_p_view_ = spread_p_.view();
  Array<const S> mean_q_view_ = mean_q_.view(), spread_q_view_ = spread_q_.view();
  bool standard_ = is("standard");
  int32_t form_;
  std::vector<int64_t> indices_;
  std::vector<T> out_;
  std::vector<T> scratch_;
  std::vector<test::Quad> exact_;
};

template <class T, class S>
Trial trial_for(const Workload& w, Setting setting) {
  const auto run = std::make_shared<PairedRun<T, S>>(w);
  Trial trial{.contenders = {},
              .bytes = run->bytes(),
              .pairs = static_cast<double>(w.count),
              .latency = w.call == "latency"};
  // Every contender holds `run`, which its closure points into.
  const auto add = [&](const std::string& name, Role role, const auto& owner,
                       const std::function<void(size_t)>& timed, bool computes = true) {
    if (!timed) return;
    timed(1);
    trial.contenders.push_back({name, role, [owner, timed](size_t calls) { timed(calls); }});
    if (computes && owner->has_reference()) trial.contenders.back().error = owner->worst_error();
  };
  add("gausskl", Role::kOurs, run, run->ours(setting.threads));
  if (setting.threads != 1) add("gausskl, one thread", Role::kYardstick, run, run->ours(1));
  if constexpr (!std::is_same_v<T, S>) {
    const auto wide = std::make_shared<PairedRun<T, T>>(w);
    add("gausskl, float", Role::kYardstick, wide, wide->ours(setting.threads));
  }
  // Its peers are PyTorch's, in python_peers.py.
  if (w.call == "gradient") return trial;
  with_isa(setting.isa, [&](auto isa) {
    const auto add_peer = [&](const std::string& name, auto peer, Role role = Role::kPeer) {
      add(name, role, run, run->peer(peer, false, setting.peer_threads));
      if (w.count > 1) add(name + ", flat", role, run, run->peer(peer, true, setting.peer_threads));
    };
    add("loop -O2", Role::kPeer, run,
        run->peer(textbook_peer<isa(), T>, false, setting.peer_threads));
    add_peer("loop -Ofast", fast_math_peer<isa(), T>);
    add_peer("xsimd", xsimd_peer<isa(), T>);
    add_peer("Eigen", eigen_array_peer<isa(), T>);
    add_peer("Eigen", eigen_matrix_peer<isa(), T>);
    add_peer("Cholesky loop", cholesky_loop_peer<isa(), T>);
    add_peer("expert", expert_peer<isa(), T>, Role::kYardstick);
    if (!test::is_full(w.form_code())) {
      add("reading only", Role::kYardstick, run, run->template reading<isa()>(setting.peer_threads),
          false);
    }
  });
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
