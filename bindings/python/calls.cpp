#include "calls.h"

#include <new>

namespace gausskl::python {

void raise_error(const gausskl_status& status, const char* operand, Dims shape, Dims order) {
  if (status.code == GAUSSKL_OUT_OF_MEMORY) throw std::bad_alloc();
  if (status.code >= GAUSSKL_FIRST_FAILURE) throw nb::value_error(gausskl_message(status.code));
  Shape index(shape);
  auto position = static_cast<npy_intp>(status.first_invalid);
  for (size_t axis = shape.size(); axis-- > 0;) {
    index[order.empty() ? axis : static_cast<size_t>(order[axis])] = position % shape[axis];
    position /= shape[axis];
  }
  std::string message = operand;
  for (size_t axis = 0; axis < shape.size(); ++axis)
    message += (axis == 0 ? "[" : ", ") + std::to_string(index[axis]);
  message += std::string(shape.empty() ? "" : "]") +
             " is invalid: " + gausskl_message(status.code) + " (" +
             std::to_string(status.invalid_count) + " invalid in all)";
  throw nb::value_error(message.c_str());
}

}  // namespace gausskl::python
