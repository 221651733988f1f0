// Divides paired calls among threads, so that no result depends on their number.
#pragma once

#include "math/scalar.h"
#include "parallel/team.h"

namespace gausskl::impl {

// The cost of one pair in diagonal float terms, as Team takes it.
double work_per_pair(const Pairs& pairs);

template <class T>
struct Paired {
  static Report values(const Pairs& pairs, const Sink& out, const gausskl_options& options);
  static Report terms(const Pairs& pairs, const Sink& out, const gausskl_options& options);
  static Report sum(const Pairs& pairs, double& total, const gausskl_options& options);
};

}  // namespace gausskl::impl
