// A bank's storage: a copy of the items, and their frame and codes if those pay and fit.
#pragma once

#include "bank/kernels.h"

namespace gausskl::impl {

class Bank {
 public:
  // Makes room for the Gaussians of `source`. Returns false if memory runs out.
  [[nodiscard]] bool reserve(const Batch& source, Score score);

  // Stores them. `rows` starts at a multiple of kItemGrain, and threads may fill different rows at
  // once. If there is a frame, `report` shows whether any Gaussian was invalid.
  void fill(const Batch& source, Range rows, Report& report) const;

  [[nodiscard]] const Batch& items() const { return items_; }
  [[nodiscard]] Score score() const { return score_; }
  // Null where there is none.
  [[nodiscard]] const Frame* frame() const { return codes_.frame; }
  [[nodiscard]] const Codes& codes() const { return codes_; }

 private:
  Batch items_;
  Score score_;
  Frame frame_;
  Codes codes_;
  Buffer<std::byte> means_;
  Buffer<std::byte> spreads_;
  Buffer<std::byte> encoded_;
};

}  // namespace gausskl::impl
