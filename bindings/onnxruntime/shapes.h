// Tensors' shapes, as they are in a run and as a model declares them beforehand.
#pragma once

#include <algorithm>
#include <functional>
#include <numeric>
#include <string>
#include <vector>

#include "runtime.h"

namespace gausskl::onnx {

using Sizes = std::vector<int64_t>;

inline Sizes sizes_of(const OrtTensorTypeAndShapeInfo* info) {
  Sizes sizes(fetch<size_t>(GAUSSKL_ORT(GetDimensionsCount), info));
  require(GAUSSKL_ORT(GetDimensions)(info, sizes.data(), sizes.size()));
  return sizes;
}

inline size_t count_of(const Sizes& sizes) {
  return std::accumulate(sizes.begin(), sizes.end(), size_t{1}, std::multiplies());
}

inline std::string to_string(const Sizes& sizes) {
  std::string text;
  for (const int64_t size : sizes) text += (text.empty() ? "" : ", ") + std::to_string(size);
  return "[" + text + "]";
}

// What a model says of one axis: its size, a name for its size, or nothing.
struct Axis {
  int64_t size = -1;
  std::string name{};

  [[nodiscard]] bool is_known() const { return size >= 0 || !name.empty(); }
  bool operator==(const Axis&) const = default;
};

using Axes = std::vector<Axis>;

// The runtime gives no axes for an unknown rank, just as for a scalar.
inline Axes declared_input(const OrtShapeInferContext* context, size_t index) {
  const auto* info = fetch<OrtTensorTypeAndShapeInfo*>(
      GAUSSKL_ORT(ShapeInferContext_GetInputTypeShape), context, index);
  const Sizes sizes = sizes_of(info);
  std::vector<const char*> names(sizes.size(), "");
  require(GAUSSKL_ORT(GetSymbolicDimensions)(info, names.data(), names.size()));
  Axes axes;
  for (size_t i = 0; i < sizes.size(); ++i) axes.push_back({sizes[i], names[i]});
  return axes;
}

// Declares nothing if an axis is unknown, since the runtime would take -1 for its size.
inline void declare_output(const OrtShapeInferContext* context, const Axes& axes) {
  if (!std::ranges::all_of(axes, &Axis::is_known)) return;
  Sizes sizes;
  std::vector<const char*> names;
  for (const Axis& axis : axes) {
    sizes.push_back(axis.size);
    names.push_back(axis.name.c_str());
  }
  const TensorInfo info(
      fetch<OrtTensorTypeAndShapeInfo*>(GAUSSKL_ORT(CreateTensorTypeAndShapeInfo)));
  require(GAUSSKL_ORT(SetTensorElementType)(info.get(), ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT));
  require(GAUSSKL_ORT(SetDimensions)(info.get(), sizes.data(), sizes.size()));
  require(GAUSSKL_ORT(SetSymbolicDimensions)(info.get(), names.data(), names.size()));
  require(GAUSSKL_ORT(ShapeInferContext_SetOutputTypeShape)(context, size_t{0}, info.get()));
}

// What holds of the broadcast shape in every run that succeeds. A name may stand for 1.
inline Axes broadcast(Axes a, Axes b) {
  if (a.size() < b.size()) a.swap(b);
  b.insert(b.begin(), a.size() - b.size(), Axis{1});
  for (size_t i = 0; i < a.size(); ++i) {
    if (a[i] == b[i] || b[i].size == 1 || a[i].size > 1) continue;
    a[i] = a[i].size == 1 || b[i].size > 1 ? b[i] : Axis{};
  }
  return a;
}

}  // namespace gausskl::onnx
