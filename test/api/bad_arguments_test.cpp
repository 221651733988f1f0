// Gives every C entry point a good call with one seeded fault in it.
#include <functional>

#include "support/checks.h"

namespace gausskl::test {
namespace {

constexpr size_t kCount = 4;
constexpr size_t kDim = 3;

struct Call {
  std::vector<float> input = std::vector<float>(kCount * kDim, 1);
  std::vector<float> floats = std::vector<float>(kCount * kCount, -7);
  std::vector<int64_t> integers = std::vector<int64_t>(kCount, -7);
  std::array<int64_t, kCount> indices{0, 1, 2, 3};

  gausskl_batch p = diagonal(kDim, input, variance(input)).raw();
  gausskl_batch q = p;
  gausskl_options options{sizeof options, 0, 1, {}};
  gausskl_output out{floats.data(), GAUSSKL_FLOAT32, GAUSSKL_PACKED, kCount, 0};
  gausskl_output positions{integers.data(), GAUSSKL_INT64, GAUSSKL_PACKED, kCount, 0};
  gausskl_array upstream = constant(1.0F).raw;
  gausskl_gradients gradients{sizeof gradients, 0, {}, {}, {}, {}};
  int32_t score = GAUSSKL_SYMMETRIC;
  size_t k = 1;
  gausskl_batch* p_pointer = &p;
  gausskl_batch* q_pointer = &q;
  gausskl_output* out_pointer = &out;
};

enum Uses : uint8_t { kQ = 1, kOut = 2, kScore = 4, kSearch = 8, kGradient = 16 };

struct Entry {
  size_t out_count;
  int uses;
  std::function<gausskl_status(Call&)> run;
};

std::vector<Entry> entries(const gausskl_bank* bank) {
  const auto plain = [](auto entry) {
    return [=](Call& c) { return entry(c.p_pointer, c.q_pointer, c.out_pointer, &c.options); };
  };
  const auto gradient = [](auto entry) {
    return [=](Call& c) {
      c.gradients.q_spread = c.out;
      return entry(c.p_pointer, c.q_pointer, &c.upstream,
                   c.out_pointer != nullptr ? &c.gradients : nullptr, &c.options);
    };
  };
  return {
      {kCount, kQ | kOut, plain(gausskl_kl)},
      {kCount, kQ | kOut, plain(gausskl_symmetric_kl)},
      {kCount * kDim, kQ | kOut, plain(gausskl_kl_terms)},
      {kCount * kCount, kQ | kOut, plain(gausskl_pairwise_kl)},
      {kCount * kCount, kQ | kOut, plain(gausskl_pairwise_symmetric_kl)},
      {kCount * kDim, kQ | kOut | kGradient, gradient(gausskl_kl_gradient)},
      {kCount * kDim, kQ | kOut | kGradient, gradient(gausskl_kl_terms_gradient)},
      {0, kQ,
       [](Call& c) {
         double sum = 0;
         return gausskl_kl_sum(c.p_pointer, c.q_pointer, &sum, &c.options);
       }},
      {kCount, kQ | kOut | kScore | kSearch,
       [](Call& c) {
         return gausskl_nearest(c.p_pointer, c.q_pointer, c.score, c.k, c.out_pointer, &c.positions,
                                &c.options);
       }},
      {0, kScore,
       [](Call& c) {
         gausskl_bank* made = nullptr;
         const gausskl_status status = gausskl_make_bank(c.p_pointer, c.score, &made, &c.options);
         gausskl_free_bank(made);
         return status;
       }},
      {kCount * kCount, kOut,
       [=](Call& c) { return gausskl_bank_scores(bank, c.p_pointer, c.out_pointer, &c.options); }},
      {kCount, kOut | kSearch, [=](Call& c) {
         return gausskl_bank_nearest(bank, c.p_pointer, c.k, c.out_pointer, &c.positions,
                                     &c.options);
       }}};
}

void damage(Call& c, int uses, Random& random) {
  const auto pick = [&]<class T>(std::initializer_list<T> values) {
    return values.begin()[random.below(values.size())];
  };
  const size_t huge =
      pick({SIZE_MAX, SIZE_MAX / 2, SIZE_MAX / 4 + 5, SIZE_MAX / 12 + 5, size_t{1} << 48});
  const ptrdiff_t far =
      pick({PTRDIFF_MAX, PTRDIFF_MIN, PTRDIFF_MAX / 3 + 1, -(ptrdiff_t{1} << 47)});
  const int32_t unknown = pick({0, -1, 12, 255, INT32_MAX, INT32_MIN});
  const uint32_t bad_size = pick({0U, 4U, 8U, 39U, UINT32_MAX});
  const bool on_q = (uses & kQ) != 0 && random.below(2) == 0;
  gausskl_batch& batch = on_q ? c.q : c.p;
  gausskl_array& array = random.below(2) == 0 ? batch.mean : batch.spread;
  const auto gather = [&] {
    array.index_type = GAUSSKL_INT64;
    array.indices = c.indices.data();
    array.index_count = kCount;
  };
  const auto stride = [&](auto& rows) {
    rows.layout = GAUSSKL_ROWS;
    rows.count = kCount;
    rows.stride = far;
  };
  // clang-format off
  std::vector<std::pair<int, std::function<void()>>> faults{
      {0, [&] { (on_q ? c.q_pointer : c.p_pointer) = nullptr; }},
      {0, [&] { batch.size = bad_size; }},
      {0, [&] { batch.flags = 1U << random.below(32); }},
      {0, [&] { batch.form = unknown; }},
      {0, [&] { batch.dim = random.below(2) * huge; }},
      {0, [&] { batch.form = GAUSSKL_COVARIANCE; }},
      {0, [&] { array.data = nullptr; }},
      {0, [&] { array.type = random.below(2) == 0 ? unknown : GAUSSKL_INT32; }},
      {0, [&] { array.layout = unknown; }},
      {0, [&] { array.layout = GAUSSKL_SHARED; }},
      {0, [&] { array.count = huge; }},
      {0, [&] { batch.mean.count = batch.spread.count = huge; }},
      {0, [&] { stride(array); }},
      {0, [&] { gather(); array.indices = nullptr; }},
      {0, [&] { gather(); array.index_count = huge; }},
      {0, [&] { gather(); array.index_type = unknown; }},
      {0, [&] { gather(); c.indices[random.below(kCount)] = pick({int64_t{-1}, int64_t{kCount}, INT64_MIN, int64_t{1} << 32}); }},
      {0, [&] { c.options.size = bad_size; }},
      {0, [&] { c.options.flags = 2; }},
      {0, [&] { c.options.threads = pick({-1, INT32_MIN}); }},
      {0, [&] { c.options.executor.parallel_for = [](void*, size_t, gausskl_task, void*) {}; }},
      {kOut, [&] { c.out_pointer = nullptr; }},
      {kOut, [&] { c.out.data = nullptr; }},
      {kOut, [&] { c.out.type = random.below(2) == 0 ? unknown : GAUSSKL_FLOAT16; }},
      {kOut, [&] { c.out.layout = random.below(2) == 0 ? unknown : GAUSSKL_SHARED; }},
      {kOut, [&] { c.out.count = pick({huge, c.out.count - 1, c.out.count + 1}); }},
      {kOut, [&] { stride(c.out); }},
      {kOut, [&] { stride(c.out); c.out.stride = 1; }},
      {kScore, [&] { c.score = unknown; }},
      {kSearch, [&] { c.k = huge; }},
      {kSearch, [&] { c.positions.type = GAUSSKL_INT32; }},
      {kSearch, [&] { c.positions.data = nullptr; }},
      {kGradient, [&] { c.gradients.size = bad_size; }},
      {kGradient, [&] { c.upstream.layout = random.below(2) == 0 ? unknown : GAUSSKL_PACKED; }}};
  // clang-format on
  std::erase_if(faults, [&](const auto& fault) { return (fault.first & ~uses) != 0; });
  faults[random.below(faults.size())].second();
}

TEST_CASE("a bad argument to any C entry point gives a status and no write") {
  const Call good;
  gausskl_bank* raw = nullptr;
  REQUIRE(gausskl_make_bank(&good.p, GAUSSKL_SYMMETRIC, &raw, nullptr).code == GAUSSKL_OK);
  const Bank owner(raw);
  Random random(1);
  for (const Entry& entry : entries(raw)) {
    for (int trial = 0; trial < 500; ++trial) {
      CAPTURE(trial);
      Call call;
      call.out.count = entry.out_count;
      if (trial == 0) {
        REQUIRE(entry.run(call).code == GAUSSKL_OK);
        continue;
      }
      damage(call, entry.uses, random);
      CHECK(entry.run(call).code >= GAUSSKL_FIRST_FAILURE);
      CHECK((call.floats == good.floats && call.integers == good.integers));
    }
  }
  CHECK(gausskl_kl_sum(&good.p, &good.q, nullptr, nullptr).code == GAUSSKL_NULL_POINTER);
  CHECK(gausskl_make_bank(&good.p, GAUSSKL_SYMMETRIC, nullptr, nullptr).code ==
        GAUSSKL_NULL_POINTER);
  CHECK(gausskl_bank_scores(nullptr, &good.p, &good.out, nullptr).code == GAUSSKL_NULL_POINTER);
}

TEST_CASE(
    "a short struct is not read past its size, and a longer one is taken if its rest is zero") {
  Call call;
  const Guarded<uint32_t> size_only({8, 0}, 2);
  const auto* cut = static_cast<const gausskl_batch*>(size_only.view().raw.data);
  CHECK(gausskl_kl(cut, &call.q, &call.out, nullptr).code == GAUSSKL_BAD_STRUCT);
  struct {
    gausskl_batch known;
    uint64_t later;
  } longer{call.p, 0};
  longer.known.size = sizeof longer;
  CHECK(gausskl_kl(&longer.known, &call.q, &call.out, nullptr).code == GAUSSKL_OK);
  longer.later = 1;
  CHECK(gausskl_kl(&longer.known, &call.q, &call.out, nullptr).code == GAUSSKL_BAD_STRUCT);
}

}  // namespace
}  // namespace gausskl::test
