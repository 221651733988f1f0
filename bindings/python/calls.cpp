#include "calls.h"

#include <new>

namespace gausskl::python {

namespace {

std::string index_text(size_t first_invalid, Dims shape, Dims order) {
  Shape index(shape);
  auto position = static_cast<npy_intp>(first_invalid);
  for (size_t axis = shape.size(); axis-- > 0;) {
    index[order.empty() ? axis : static_cast<size_t>(order[axis])] = position % shape[axis];
    position /= shape[axis];
  }
  std::string text;
  for (const npy_intp entry : Dims(index))
    text += (text.empty() ? "[" : ", ") + std::to_string(entry);
  return text.empty() ? text : text + "]";
}

}  // namespace

void raise_error(const gausskl_status& status, const char* operand, Dims shape, Dims order) {
  if (status.code == GAUSSKL_OUT_OF_MEMORY) throw std::bad_alloc();
  const char* cause = gausskl_message(status.code);
  if (status.code >= GAUSSKL_FIRST_FAILURE || status.code == GAUSSKL_UNDEFINED_SUM)
    throw nb::value_error(cause);
  const std::string message = (status.code == GAUSSKL_WEIGHT_NOT_FINITE ? "upstream" : operand) +
                              index_text(status.first_invalid, shape, order) +
                              " is invalid: " + cause + " (" +
                              std::to_string(status.invalid_count) + " invalid in all)";
  throw nb::value_error(message.c_str());
}

}  // namespace gausskl::python
