#define GAUSSKL_IMPORTS_NUMPY
#include "arrays.h"

#include <nanobind/ndarray.h>
#include <numpy/arrayscalars.h>

namespace gausskl::python {
namespace {

// Made as this module loads. A thread that waited for a lazy static would keep the GIL from the
// thread that is importing.
nb::handle helpers;
nb::handle parts_name;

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

bool is_number(PyObject* given) { return PyFloat_CheckExact(given) || PyLong_CheckExact(given); }

// Such lists hide no mask or gradient, and Python would take as long to see that as to convert
// them.
bool is_list_of_numbers(PyObject* given, int depth_left) {  // NOLINT(misc-no-recursion)
  if (!PyList_CheckExact(given) || depth_left == 0) return false;
  for (Py_ssize_t i = 0; i < PyList_GET_SIZE(given); ++i) {
    PyObject* part = PyList_GET_ITEM(given, i);
    if (!is_number(part) && !is_list_of_numbers(part, depth_left - 1)) return false;
  }
  return true;
}

// NumPy cannot import bfloat16 by DLPack, so its bits are viewed as uint16.
Value view_bfloat16(nb::handle tensor) {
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
  return {view, GAUSSKL_BFLOAT16};
}

}  // namespace

void import_dependencies() {
  if (PyArray_ImportNumPyAPI() != 0) throw nb::python_error();
  helpers = nb::module_::import_("gausskl._arrays").release();
  parts_name = checked(PyUnicode_InternFromString("_parts")).release();
}

PyObject* parts_attribute() { return parts_name.ptr(); }

nb::tuple to_tuple(Dims dims) {
  nb::list sizes;
  for (const npy_intp size : dims) sizes.append(size);
  return nb::tuple(sizes);
}

std::string to_text(Dims dims) { return nb::repr(to_tuple(dims)).c_str(); }

nb::object helper(const char* name) { return helpers.attr(name); }

Value read_value(nb::handle given, const char* name) {
  if (PyArray_CheckExact(given.ptr())) {
    const int32_t type = type_of(reinterpret_cast<PyArrayObject*>(given.ptr()));
    if (type != 0) return {nb::borrow(given), type};
  }
  if (is_number(given.ptr())) return {{}, 0, nb::cast<double>(nb::float_(given))};
  if (is_list_of_numbers(given.ptr(), NPY_MAXDIMS)) {
    if (PyObject* array = PyArray_FROM_OT(given.ptr(), NPY_DOUBLE))
      return {nb::steal(array), GAUSSKL_FLOAT64};
    PyErr_Clear();  // as_array words the error
  }
  const nb::object array = helper("as_array")(given, name);
  if (!PyArray_Check(array.ptr())) return view_bfloat16(array);
  const int32_t type = type_of(reinterpret_cast<PyArrayObject*>(array.ptr()));
  return {array, type != 0 ? type : GAUSSKL_BFLOAT16};
}

Value new_array(Dims shape, int32_t type, Dims order) {
  Shape strides(shape);
  npy_intp stride = type == GAUSSKL_FLOAT32 ? 4 : 8;
  for (size_t i = order.size(); i-- > 0;) {
    const auto axis = static_cast<size_t>(order[i]);
    strides[axis] = stride;
    // NumPy refuses a shape that overflows.
    __builtin_mul_overflow(stride, shape[axis], &stride);
  }
  const int numpy_type = type == GAUSSKL_INT64     ? NPY_INT64
                         : type == GAUSSKL_FLOAT64 ? NPY_DOUBLE
                                                   : NPY_FLOAT;
  return {
      checked(PyArray_New(&PyArray_Type, static_cast<int>(shape.size()), shape.data(), numpy_type,
                          order.empty() ? nullptr : Dims(strides).data(), nullptr, 0, 0, nullptr)),
      type};
}

void* new_scalar(int32_t type, nb::object& scalar) {
  const bool is_double = type == GAUSSKL_FLOAT64;
  scalar = checked(is_double ? PyArrayScalar_New(Double) : PyArrayScalar_New(Float));
  if (is_double) return &PyArrayScalar_VAL(scalar.ptr(), Double);
  return &PyArrayScalar_VAL(scalar.ptr(), Float);
}

}  // namespace gausskl::python
