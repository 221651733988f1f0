// The contenders for all pairs, nearest neighbours and building a bank. The score is
// KL(query‖item).
#include <queue>

#include "inputs.h"
#include "peer_list.h"
#include "stored_array.h"
#include "support/reference.h"
#include "trial.h"

namespace gausskl::bench {
namespace {

using Role = Contender::Role;

constexpr size_t kNeighbours = 10;

// KL is ⟨query features, item features⟩ plus a number that depends on the query alone.
template <class T>
struct Expanded {
  size_t depth;
  std::vector<T> queries;
  std::vector<T> items;
  std::vector<T> query_offsets;

  Expanded(const Gaussians<T>& asked, const Gaussians<T>& stored)
      : depth(2 * asked.dim + 1), query_offsets(asked.count()) {
    const auto variance = [](const Gaussians<T>& g, size_t i) {
      return g.form == GAUSSKL_VARIANCE ? g.spread[i] : std::exp(g.spread[i]);
    };
    for (size_t i = 0; i < asked.mean.size(); ++i) {
      queries.insert(queries.end(),
                     {variance(asked, i) + asked.mean[i] * asked.mean[i], asked.mean[i]});
      query_offsets[i / asked.dim] -= (std::log(variance(asked, i)) + 1) / 2;
      if ((i + 1) % asked.dim == 0) queries.push_back(1);
    }
    items.reserve(stored.count() * depth);
    for (size_t row = 0; row < stored.count(); ++row) {
      T offset = 0;
      for (size_t i = row * stored.dim; i < (row + 1) * stored.dim; ++i) {
        const T precision = 1 / variance(stored, i);
        items.insert(items.end(), {precision / 2, -stored.mean[i] * precision});
        offset += (stored.mean[i] * stored.mean[i] * precision - std::log(precision)) / 2;
      }
      items.push_back(offset);
    }
  }
};

template <class T>
struct ScoringRun {
  Gaussians<T> items;
  Gaussians<T> queries;
  std::optional<StoredArray<T>> item_means, item_spreads;  // unless they are packed
  bool searches;
  size_t width;  // of a row of results
  std::vector<T> values;
  std::vector<int64_t> indices;
  std::vector<T> one_row;
  Bank bank;
  std::unique_ptr<Expanded<T>> expanded;

  ScoringRun(const Workload& w, Inputs<T> inputs)
      : items(std::move(inputs.p)),
        queries(std::move(inputs.q)),
        searches(w.call != "pairwise"),
        width(searches ? kNeighbours : w.count),
        one_row(w.count) {
    if (w.queries * width > size_t{1} << 30)
      throw std::runtime_error("too large: the limit is 2^30 scores");
    values.resize(w.queries * width);
    indices.resize(searches ? values.size() : 0);
    for (auto [g, count] : {std::pair(&items, w.count), std::pair(&queries, w.queries)}) {
      g->mean.resize(count * w.dim);
      g->spread.resize(count * g->length());
    }
    if (w.operands == "paired") return;
    item_means.emplace(items.mean, w.dim, layout_for(w.operands));
    item_spreads.emplace(items.spread, items.length(), layout_for(w.operands));
  }

  auto stored_items() {
    if (!item_means || !item_spreads) return items.view();
    return test::batch(items.form, items.dim, item_means->input(), item_spreads->input());
  }

  void build(const Options& options) {
    Result<Bank> made = make_bank(stored_items(), Score::query_to_item, options);
    if (!made.status.ok()) throw std::runtime_error(made.status.message());
    bank = std::move(made.value);
  }

  void run_product(decltype(PeerCalls<T>::product) product, Setting setting) {
    const size_t depth = expanded->depth;
    share_out(setting.peer_threads, queries.count(), [&](size_t begin, size_t end) {
      const T* asked = expanded->queries.data() + begin * depth;
      if (!searches)
        return product(asked, end - begin, expanded->items.data(), items.count(), depth,
                       values.data() + begin * width);
      constexpr size_t kTile = 1024;
      std::vector<T> tile((end - begin) * kTile);
      std::vector<std::priority_queue<std::pair<T, int64_t>>> best(end - begin);
      for (auto& heap : best) {
        while (heap.size() < width) heap.emplace(INFINITY, -1);
      }
      for (size_t first = 0; first < items.count(); first += kTile) {
        const size_t count = std::min(kTile, items.count() - first);
        product(asked, end - begin, &expanded->items[first * depth], count, depth, tile.data());
        for (size_t query = 0; query < best.size(); ++query) {
          for (size_t i = 0; i < count; ++i) {
            if (!(tile[query * count + i] < best[query].top().first)) continue;
            best[query].pop();
            best[query].emplace(tile[query * count + i], first + i);
          }
        }
      }
      for (size_t i = end * width; i-- > begin * width; best[i / width - begin].pop()) {
        std::tie(values[i], indices[i]) = best[i / width - begin].top();
      }
    });
  }

  // Over the first query's first results. The peer's lack the query's offset.
  [[nodiscard]] double worst_error(T offset) const {
    double worst = 0;
    for (size_t i = 0;
         i < std::min<size_t>({width, items.count(), items.length() > 1024 ? 1U : 64U}); ++i) {
      if (searches && indices[i] < 0) continue;
      const test::Quad exact =
          test::exact_kl(queries, 0, items, searches ? static_cast<size_t>(indices[i]) : i).value;
      if (exact > 0 && exact < std::numeric_limits<T>::max())
        worst =
            std::max(worst, static_cast<double>(test::quad_abs((values[i] + offset) / exact - 1)));
    }
    return worst;
  }
};

template <class T>
Trial trial_for(const Workload& w, Setting setting) {
  const auto run = std::make_shared<ScoringRun<T>>(w, make_inputs<T>(w));
  const Options options{.threads = setting.threads};
  const size_t read = (w.count + w.queries) * (w.dim + run->items.length()) + run->values.size();
  Trial trial{.contenders = {},
              .bytes = static_cast<double>(read * sizeof(T)),
              .pairs = static_cast<double>(w.count * w.queries)};
  const auto add = [&](const std::string& name, Role role, const auto& call) -> Contender& {
    call();
    return trial.contenders.emplace_back(Contender{name, role, repeated(call)});
  };
  const bool builds = w.call == "make_bank";
  if (builds) {
    add("gausskl", Role::kOurs, [=] { run->build(options); });
  } else if (w.call == "search") {
    add("gausskl", Role::kOurs, [=] {
      require_written(nearest(run->queries.view(), run->stored_items(), Score::query_to_item,
                              kNeighbours, run->values, run->indices, options));
    });
  } else if (run->searches) {
    run->build(options);
    add("gausskl", Role::kOurs, [=] {
      require_written(
          run->bank.nearest(run->queries.view(), kNeighbours, run->values, run->indices, options));
    });
  } else {
    add("gausskl", Role::kOurs, [=] {
      require_written(pairwise_kl(run->queries.view(), run->stored_items(), run->values, options));
    });
  }
  if (!builds && w.dim <= 128) trial.contenders[0].error = run->worst_error(0);
  if (!setting.has_peers) return trial;

  add("paired pass, one query", Role::kYardstick, [=] {
    require_written(
        kl(run->queries.view().slice(0, 1), run->stored_items(), run->one_row, options));
  });
  if (builds || (w.form != "variance" && w.form != "log_variance")) return trial;
  run->expanded = std::make_unique<Expanded<T>>(run->queries, run->items);
  for (const Peer* peer : active_peers()) {
    const auto product = calls_of<T>(*peer).product;
    if (product == nullptr) continue;
    Contender& added =
        add(name_of(*peer), Role::kPeer, [=] { run->run_product(product, setting); });
    if (w.dim <= 128) added.error = run->worst_error(run->expanded->query_offsets[0]);
  }
  return trial;
}

}  // namespace

Trial scoring_trial(const Workload& workload, Setting setting) {
  const bool has_own_rows =
      workload.operands == "paired" || layout_for(workload.operands) != Layout::packed;
  if (!has_own_rows || workload.type.ends_with("16") || workload.timing == "dependent") {
    throw std::runtime_error(
        "scoring is timed on independent calls, with a float or double row for each item");
  }
  return workload.type == "double" ? trial_for<double>(workload, setting)
                                   : trial_for<float>(workload, setting);
}

}  // namespace gausskl::bench
