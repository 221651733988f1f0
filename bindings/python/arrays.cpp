#define GAUSSKL_IMPORTS_NUMPY
#include "arrays.h"

#include <nanobind/ndarray.h>

namespace gausskl::python {
namespace {

nb::object checked(PyObject* object) {
  if (object == nullptr) throw nb::python_error();
  return nb::steal(object);
}

int32_t type_of(PyArrayObject* array) {
  if (!PyArray_ISNOTSWAPPED(array)) return 0;
  const int type = PyArray_TYPE(array);
  return type == NPY_FLOAT    ? GAUSSKL_FLOAT32
         : type == NPY_DOUBLE ? GAUSSKL_FLOAT64
         : type == NPY_HALF   ? GAUSSKL_FLOAT16
                              : 0;
}

// NumPy cannot import bfloat16 by DLPack, so its bits are viewed as uint16.
Value view_bfloat16(nb::handle tensor, const char* name) {
  const auto imported = nb::cast<nb::ndarray<nb::ro, nb::device::cpu>>(tensor, false);
  Shape shape;
  Shape strides;
  for (size_t i = 0; i < imported.ndim(); ++i) {
    shape.append(static_cast<npy_intp>(imported.shape(i)));
    strides.append(2 * imported.stride(i));
  }
  const nb::object view = checked(PyArray_New(&PyArray_Type, static_cast<int>(shape.rank()),
                                              Dims(shape).data(), NPY_UINT16, Dims(strides).data(),
                                              const_cast<void*>(imported.data()), 0, 0, nullptr));
  using Imported = std::remove_const_t<decltype(imported)>;
  nb::capsule owner(new Imported(imported),
                    [](void* held) noexcept { delete static_cast<Imported*>(held); });
  PyArray_SetBaseObject(reinterpret_cast<PyArrayObject*>(view.ptr()), owner.release().ptr());
  return {view, GAUSSKL_BFLOAT16, 0, name};
}

}  // namespace

void import_numpy() {
  if (PyArray_ImportNumPyAPI() != 0) throw nb::python_error();
}

size_t count_of(Dims dims) {
  size_t count = 1;
  for (const npy_intp size : dims) {
    if (__builtin_mul_overflow(count, size, &count))
      throw nb::value_error(gausskl_message(GAUSSKL_TOO_LARGE));
  }
  return count;
}

nb::tuple to_tuple(Dims dims) {
  nb::list sizes;
  for (const npy_intp size : dims) sizes.append(size);
  return nb::tuple(sizes);
}

std::string to_text(Dims dims) { return nb::repr(to_tuple(dims)).c_str(); }

nb::object helper(const char* name) { return nb::module_::import_("gausskl._arrays").attr(name); }

Value read_value(nb::handle given, const char* name) {
  if (PyArray_CheckExact(given.ptr())) {
    const int32_t type = type_of(reinterpret_cast<PyArrayObject*>(given.ptr()));
    if (type != 0) return {nb::borrow(given), type, 0, name};
  }
  if (PyFloat_CheckExact(given.ptr()) || PyLong_CheckExact(given.ptr())) {
    return {{}, 0, nb::cast<double>(nb::float_(given)), name};
  }
  static const nb::handle as_array = helper("as_array").release();
  const nb::object array = as_array(given, name);
  if (!PyArray_Check(array.ptr())) return view_bfloat16(array, name);
  const int32_t type = type_of(reinterpret_cast<PyArrayObject*>(array.ptr()));
  return {array, type != 0 ? type : GAUSSKL_BFLOAT16, 0, name};
}

void convert_for(int32_t computed_type, Value& value) {
  if (value.type == 0 || (value.type == GAUSSKL_FLOAT64) == (computed_type == GAUSSKL_FLOAT64))
    return;
  value.array =
      helper("converted")(value.array, computed_type == GAUSSKL_FLOAT64 ? "float64" : "float32");
  value.type = computed_type;
}

Result::Result(Dims shape, int32_t type)
    : array(checked(PyArray_SimpleNew(static_cast<int>(shape.size()), shape.data(),
                                      type == GAUSSKL_INT64     ? NPY_INT64
                                      : type == GAUSSKL_FLOAT64 ? NPY_DOUBLE
                                                                : NPY_FLOAT))),
      output{PyArray_DATA(reinterpret_cast<PyArrayObject*>(array.ptr())), type, GAUSSKL_PACKED,
             count_of(shape), 0} {}

nb::object Result::finish() const {
  return checked(
      PyArray_Return(reinterpret_cast<PyArrayObject*>(nb::object(array).release().ptr())));
}

}  // namespace gausskl::python
