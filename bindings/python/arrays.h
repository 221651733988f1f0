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
    size_t axis = rank_;
    grow(dims.size());
    for (const npy_intp size : dims) sizes_[axis++] = size;
    return *this;
  }
  Shape& append(npy_intp size) { return append({&size, 1}); }

  void prepend(Dims dims) {
    grow(dims.size());
    for (size_t axis = rank_; axis-- > 0;)
      sizes_[axis] = axis < dims.size() ? dims[axis] : sizes_[axis - dims.size()];
  }

  operator Dims() const { return {sizes_.data(), rank_}; }
  [[nodiscard]] size_t rank() const { return rank_; }
  npy_intp& operator[](size_t i) { return sizes_[i]; }
  npy_intp operator[](size_t i) const { return sizes_[i]; }

 private:
  void grow(size_t count) {
    if (rank_ + count > sizes_.size()) throw nb::value_error("too many dimensions");
    rank_ += count;
  }

  std::array<npy_intp, NPY_MAXDIMS> sizes_;
  size_t rank_ = 0;
};

inline size_t count_of(Dims dims) {
  size_t count = 1;
  for (const npy_intp size : dims) {
    if (__builtin_mul_overflow(count, size, &count))
      throw nb::value_error(gausskl_message(GAUSSKL_TOO_LARGE));
  }
  return count;
}

inline Dims without_last(Dims dims, size_t count) {
  return dims.first(dims.size() - std::min(count, dims.size()));
}

nb::tuple to_tuple(Dims dims);
std::string to_text(Dims dims);

struct Value {
  nb::object array;  // a NumPy array, with bfloat16 held as uint16; null for a Python number
  int32_t type = 0;  // 0 for a Python number, which takes the type of the arrays beside it
  double number = 0;

  [[nodiscard]] PyArrayObject* raw() const { return reinterpret_cast<PyArrayObject*>(array.ptr()); }
  [[nodiscard]] void* data() const { return PyArray_DATA(raw()); }
  [[nodiscard]] bool is_contiguous() const { return !array || PyArray_IS_C_CONTIGUOUS(raw()); }
  [[nodiscard]] Dims shape() const {
    return array ? Dims(PyArray_DIMS(raw()), static_cast<size_t>(PyArray_NDIM(raw()))) : Dims();
  }
};

void import_dependencies();

// The name under which the Python classes hold their tuple.
PyObject* parts_attribute();

// `name` is for messages.
Value read_value(nb::handle given, const char* name);

// Calls a function of gausskl._arrays, which holds the rare conversions.
nb::object helper(const char* name);

// `order` lists the axes from the slowest in memory to the fastest. Without it, the order is C's.
Value new_array(Dims shape, int32_t type, Dims order = {});

// Returns where the scalar's value is to be written, before anyone else sees it.
void* new_scalar(int32_t type, nb::object& scalar);

}  // namespace gausskl::python
