#include "core/batch.h"

#include <hwy/base.h>

namespace gausskl::impl {

double read_number(const void* from, int32_t type) {
  if (type == GAUSSKL_FLOAT64) return read<double>(from);
  if (type == GAUSSKL_FLOAT32) return read<float>(from);
  const auto bits = read<uint16_t>(from);
  return type == GAUSSKL_FLOAT16 ? hwy::F32FromF16(hwy::BitCastScalar<hwy::float16_t>(bits))
                                 : hwy::F32FromBF16(hwy::BitCastScalar<hwy::bfloat16_t>(bits));
}

}  // namespace gausskl::impl
