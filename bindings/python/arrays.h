// Reads what users pass as an array, without copying where it can.
#pragma once

#include <gausskl/gausskl.h>
#include <nanobind/nanobind.h>

#define NPY_NO_DEPRECATED_API NPY_2_0_API_VERSION
#define PY_ARRAY_UNIQUE_SYMBOL gausskl_numpy_api
#ifndef GAUSSKL_IMPORTS_NUMPY
#define NO_IMPORT_ARRAY
#endif
#include <numpy/arrayobject.h>

#include <algorithm>
#include <array>
#include <span>
#include <string>

namespace gausskl::python {

namespace nb = nanobind;

using Dims = std::span<const npy_intp>;

// A shape, or strides. It is not a vector because allocating shows in a small call.
class Shape {
 public:
  Shape() = default;
  explicit Shape(Dims dims) { append(dims); }
  Shape(const Shape& other) : rank_(other.rank_) {
    std::copy_n(other.sizes_.begin(), rank_, sizes_.begin());
  }
  Shape& operator=(const Shape&) = default;

  Shape& append(Dims dims) {
    if (rank_ + dims.size() > sizes_.size()) throw nb::value_error("too many dimensions");
    for (const npy_intp size : dims) sizes_[rank_++] = size;
    return *this;
  }
  Shape& append(npy_intp size) { return append({&size, 1}); }

  operator Dims() const { return {sizes_.data(), rank_}; }
  [[nodiscard]] size_t rank() const { return rank_; }
  npy_intp& operator[](size_t i) { return sizes_[i]; }
  npy_intp operator[](size_t i) const { return sizes_[i]; }

 private:
  std::array<npy_intp, NPY_MAXDIMS> sizes_;
  size_t rank_ = 0;
};

size_t count_of(Dims dims);
nb::tuple to_tuple(Dims dims);
std::string to_text(Dims dims);

struct Value {
  nb::object array;  // a NumPy array, with bfloat16 held as uint16; null for a Python number
  int32_t type = 0;  // 0 for a Python number, which takes the type of the arrays beside it
  double number = 0;
  const char* name = "";

  [[nodiscard]] PyArrayObject* raw() const { return reinterpret_cast<PyArrayObject*>(array.ptr()); }
  [[nodiscard]] Dims shape() const {
    return array ? Dims(PyArray_DIMS(raw()), static_cast<size_t>(PyArray_NDIM(raw()))) : Dims();
  }
};

void import_numpy();

// `name` is for messages.
Value read_value(nb::handle given, const char* name);

// Copies a value whose type does not mix with the computed one.
void convert_for(int32_t computed_type, Value& value);

// Calls a function of gausskl._arrays, which holds the rare conversions.
nb::object helper(const char* name);

struct Result {
  Result(Dims shape, int32_t type);

  // An array with no dimensions becomes a NumPy scalar.
  [[nodiscard]] nb::object finish() const;

  nb::object array;
  gausskl_output output;
};

}  // namespace gausskl::python
