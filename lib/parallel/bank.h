// A bank: a copy of the items, and their codes if those pay and fit.
#pragma once

#include "bank/kernels.h"

struct gausskl_bank {
 public:
  gausskl::impl::Report build(const gausskl::impl::Batch& source, int32_t wanted_score,
                              const gausskl_options& options);

  gausskl::impl::Batch items;
  gausskl::impl::Codes codes;
  int32_t score = 0;

 private:
  gausskl::impl::Frame frame_;
  gausskl::impl::Buffer<std::byte> copy_;
  gausskl::impl::Buffer<std::byte> encoded_;
};
