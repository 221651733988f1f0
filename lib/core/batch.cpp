#include "core/batch.h"

#include <hwy/base.h>

namespace gausskl::impl {

double Rows::at(size_t i, size_t column) const {
  if (is_constant()) return constant;
  switch (type) {
    case GAUSSKL_FLOAT64:
      return read<double>(row(i), column);
    case GAUSSKL_FLOAT32:
      return read<float>(row(i), column);
    case GAUSSKL_FLOAT16:
      return hwy::F32FromF16(hwy::BitCastScalar<hwy::float16_t>(read<uint16_t>(row(i), column)));
    default:
      return hwy::F32FromBF16(hwy::BitCastScalar<hwy::bfloat16_t>(read<uint16_t>(row(i), column)));
  }
}

}  // namespace gausskl::impl
