#include "diagonal/plan.h"

#include "support/checks.h"

namespace gausskl::impl {
namespace {

// The planner reads no element, so any address will do.
const std::byte kMemory[1]{};

Rows packed(size_t dim, int32_t type = GAUSSKL_FLOAT32) {
  return {.data = kMemory, .stride = static_cast<ptrdiff_t>(dim * bytes_of(type)), .type = type};
}

Pairs plain_pairs(size_t dim, int32_t form = GAUSSKL_VARIANCE, int32_t type = GAUSSKL_FLOAT32) {
  const Batch batch{packed(dim, type), packed(dim, type), dim, 1000, form};
  return {batch, batch, 1000};
}

Demand sums(const Pairs& pairs) {
  return {.lanes = 16,
          .rows = pairs.count,
          .length = pairs.dim(),
          .sums_rows = true,
          .weight_is_of_q = true};
}

Plan plan_sums(const Pairs& pairs) { return plan_tiles(pairs, sums(pairs)); }

using enum Source;
using Sources = std::array<Source, kInputCount>;

TEST_CASE("plan: plain arrays are read in place, short rows as one run and long ones apart") {
  for (const auto& [dim, walk] : {std::pair{3, Walk::kFlat},
                                  {39, Walk::kFlat},
                                  {48, Walk::kFlat},
                                  {64, Walk::kRows},
                                  {100, Walk::kRows}}) {
    const Plan plan = plan_sums(plain_pairs(static_cast<size_t>(dim)));
    CHECK(plan.walk == walk);
    CHECK(plan.sources == Sources{kInPlace, kInPlace, kInPlace, kInPlace});
    CHECK(plan.sharing == Sharing::kNothing);
  }
  CHECK(plan_sums(plain_pairs(8, GAUSSKL_VARIANCE, GAUSSKL_BFLOAT16)).storage == GAUSSKL_BFLOAT16);
}

TEST_CASE("plan: where rows start slowly, longer plain ones run as one") {
  for (const auto& [dim, walk] : {std::pair{192U, Walk::kFlat}, {193U, Walk::kRows}}) {
    const Pairs pairs = plain_pairs(dim);
    Demand demand = sums(pairs);
    demand.rows_start_slowly = true;
    CHECK(plan_tiles(pairs, demand).walk == walk);
  }
}

TEST_CASE("plan: what rows share is staged once, and hoisted where that pays") {
  Pairs pairs = plain_pairs(12, GAUSSKL_LOG_STDDEV);
  pairs.q.fix_at(0);
  CHECK(plan_sums(pairs).sharing == Sharing::kWeights);
  CHECK(plan_sums(pairs).sources == Sources{kInPlace, kInPlace, kStagedOnce, kStagedOnce});
  pairs.p.form = pairs.q.form = GAUSSKL_STDDEV;
  CHECK(plan_sums(pairs).sharing == Sharing::kNothing);
  pairs.q = standard_normal_for(pairs.p);
  CHECK(plan_sums(pairs).sources == Sources{kInPlace, kInPlace, kUnread, kUnread});
  pairs.p.spread.fix_at(0);
  CHECK(plan_sums(pairs).sharing == Sharing::kParts);
}

TEST_CASE("plan: gathered rows are listed if long and copied if short") {
  for (const size_t dim : {12, 100}) {
    Pairs pairs = plain_pairs(dim);
    pairs.q.mean.indices = kMemory;
    CHECK(plan_sums(pairs).is_listed == (dim == 100));
    CHECK(plan_sums(pairs).sources[kMeanQ] == (dim == 100 ? kInPlace : kStagedEachTile));
  }
}

TEST_CASE("plan: every tile that the runner may take fits its arena") {
  test::Random random(1);
  const gausskl_strides strides{kMemory, 4000, 0, 0, 0, 0};
  const auto flip = [&] { return random.below(2) == 0; };
  for (int trial = 0; trial < 20'000; ++trial) {
    const bool for_values = flip();
    const bool sums_rows = for_values && flip();
    const size_t dim = 1 + random.below(flip() ? 100 : sums_rows ? 1024 : 5000);
    Pairs pairs = plain_pairs(dim, test::kDiagonalForms[random.below(6)]);
    if (flip()) pairs.q.form = test::kDiagonalForms[random.below(6)];
    for (Rows* array : {&pairs.p.mean, &pairs.p.spread, &pairs.q.mean, &pairs.q.spread}) {
      const size_t kind = random.below(6);
      if (kind == 0) array->fix_at(0);
      if (kind == 1) *array = {.constant = 1, .type = GAUSSKL_FLOAT32};
      if (kind == 2) *array = packed(dim, GAUSSKL_FLOAT16);
      if (kind == 3)
        *array = {.data = kMemory,
                  .stride = 4,
                  .type = GAUSSKL_FLOAT32,
                  .scattered = true,
                  .strides = &strides};
    }
    Demand demand = sums(pairs);
    demand.lanes = size_t{4} << random.below(3);
    demand.for_values = for_values;
    demand.sums_rows = sums_rows;
    demand.has_row_tier = sums_rows && dim >= 48 && flip();
    demand.rows_start_slowly = flip();
    demand.by_columns = !sums_rows && flip();
    demand.own_tiles = sums_rows ? 1 : for_values ? 2 : 7;
    demand.tiles_per_conversion = for_values ? 1 : 2;
    const Plan plan = plan_tiles(pairs, demand);

    const size_t hoisted = plan.sharing == Sharing::kParts     ? 2
                           : plan.sharing == Sharing::kWeights ? 1
                                                               : 0;
    size_t tiles = demand.own_tiles + hoisted * (demand.has_row_tier ? 2 : 1);
    bool holds_a_tile = !sums_rows || plan.is_one_run;
    for (size_t input = 0; input < kInputCount; ++input) {
      tiles += plan.sources[input] != kInPlace || plan.storage != GAUSSKL_FLOAT32 ? 1 : 0;
      tiles += is_converted(pairs, input, plan.form) ? demand.tiles_per_conversion : 0;
      holds_a_tile |= plan.sources[input] == kStagedEachTile;
    }
    const bool fits = tiles * (plan.tile_size * 4 + 64) <=
                          (for_values ? kValueArenaBytes : kGradientArenaBytes) &&
                      plan.tile_rows > 0 && plan.tile_columns > 0 &&
                      (holds_a_tile ? plan.tile_rows : 1) * plan.tile_columns <= plan.tile_size &&
                      (plan.tile_columns == dim || (!sums_rows && hoisted == 0));
    CAPTURE(trial);
    REQUIRE(fits);
  }
}

TEST_CASE("plan: no part is left shorter than a vector") {
  CHECK(next_part(0, 2050, 2048, 1, 16).end == 2032);
  CHECK(next_part(0, 2064, 2048, 1, 16).end == 2048);
  CHECK(next_part(2032, 2050, 2048, 1, 16).end == 2050);
}

}  // namespace
}  // namespace gausskl::impl
