#include "api/direct.h"

#include "diagonal/kernels.h"
#include "full/kernels.h"

namespace gausskl::impl {
namespace {

template <class T>
DirectKernel<T> kernel_or_null(const DirectKey& key) {
  const auto is_operand = [](int32_t form) {
    return is_form(form) || form == GAUSSKL_STANDARD_NORMAL;
  };
  const auto is_full = [](int32_t form) { return is_form(form) && !is_diagonal(form_info(form)); };
  if (key.dim == 0 || !is_operand(key.p_form) || !is_operand(key.q_form) ||
      (!is_form(key.p_form) && !is_form(key.q_form)))
    return nullptr;
  if (!is_full(key.p_form) && !is_full(key.q_form)) return DiagonalKernels<T>::direct(key);
  if (!is_form(key.p_form) || key.dim == kLargestKeyedDim) return nullptr;
  return FullKernels<T>::direct(key);
}

}  // namespace

template <class T>
DirectKernel<T> choose_direct_kernel(const DirectKey& key) {
  const DirectKernel<T> kernel = kernel_or_null<T>(key);
  return kernel != nullptr ? kernel : [](const gausskl_pairs&, T*) { return false; };
}

template DirectKernel<float> choose_direct_kernel<float>(const DirectKey&);
template DirectKernel<double> choose_direct_kernel<double>(const DirectKey&);

void forget_direct_kernels() {
  const auto forget = [](auto& known) {
    for (auto& kernel : known) kernel.store(nullptr, std::memory_order_relaxed);
  };
  forget(known_kernels<float>);
  forget(known_kernels<double>);
}

}  // namespace gausskl::impl
