#include <gausskl/gausskl.h>

const char* gausskl_version() { return GAUSSKL_VERSION; }

const char* gausskl_message(int32_t code) {
  switch (code) {
    case GAUSSKL_OK:
      return "ok";
    case GAUSSKL_NAN_INPUT:
      return "a mean or spread is NaN";
    case GAUSSKL_INFINITE_MEAN:
      return "a mean is infinite";
    case GAUSSKL_INFINITE_VARIANCE:
      return "a variance is infinite (a precision of zero, or an infinite spread)";
    case GAUSSKL_NEGATIVE_SPREAD:
      return "a variance, deviation or precision is negative";
    case GAUSSKL_NOT_POSITIVE_DEFINITE:
      return "a matrix is singular or not positive definite";
    case GAUSSKL_ASYMMETRIC:
      return "a matrix is asymmetric";
    case GAUSSKL_SINGULAR_FACTOR:
      return "a Cholesky factor is singular: it has a zero on its diagonal";
    case GAUSSKL_NOT_LOWER_TRIANGULAR:
      return "a cholesky factor has a non-zero entry above its diagonal; is it upper_cholesky?";
    case GAUSSKL_NOT_UPPER_TRIANGULAR:
      return "an upper_cholesky factor has a non-zero entry below its diagonal; is it cholesky?";
    case GAUSSKL_WEIGHT_NOT_FINITE:
      return "an upstream weight or a tangent is NaN or infinite";
    case GAUSSKL_UNDEFINED_SUM:
      return "the gradient of a shared input sums infinities of both signs";
    case GAUSSKL_NULL_POINTER:
      return "a required pointer is null";
    case GAUSSKL_BAD_STRUCT:
      return "a struct has a wrong size, or a flag or field that this version does not know";
    case GAUSSKL_BAD_ENUM:
      return "a form, type, layout or score is unknown or not allowed here";
    case GAUSSKL_BAD_DIM:
      return "dim must be at least 1, and at most 4096 for full Gaussians";
    case GAUSSKL_DIM_MISMATCH:
      return "the operands differ in dim";
    case GAUSSKL_PARTIAL_ROW:
      return "an array's size does not fit dim: it must hold whole rows, and a shared one exactly "
             "one";
    case GAUSSKL_COUNT_MISMATCH:
      return "counts disagree: arrays of a batch must match unless shared or constant, and "
             "operands unless one holds a single Gaussian";
    case GAUSSKL_OUTPUT_SIZE:
      return "an output's size is not exactly that of the result, or its rows overlap";
    case GAUSSKL_TYPE_MISMATCH:
      return "types disagree: outputs have the computed type, which is double if any input is, and "
             "a float bank takes no double queries";
    case GAUSSKL_TOO_LARGE:
      return "a size or stride overflows: no array may span over 2^47 bytes";
    case GAUSSKL_INDEX_OUT_OF_RANGE:
      return "an index of gather or slice is out of range";
    case GAUSSKL_NESTED_GATHER:
      return "a gathered batch cannot be gathered again; compose the indices first";
    case GAUSSKL_NOT_DIAGONAL:
      return "terms per dimension and Hessian products exist only for diagonal Gaussians";
    case GAUSSKL_BAD_THREADS:
      return "threads must not be negative, and an executor's concurrency must be at least 1";
    case GAUSSKL_OUT_OF_MEMORY:
      return "out of memory";
    case GAUSSKL_NO_PARAMETERS:
      return "the standard normal has no parameters to differentiate";
    case GAUSSKL_OVERLAP:
      return "an output overlaps an input or another output; only terms may be written over one of "
             "their own full-size inputs";
    case GAUSSKL_MATRIX_SHAPE:
      return "a matrix needs a row for each Gaussian, as long as its mean, spread or result; pass "
             "the transpose of one that has a column for each";
    default:
      return "unknown status code";
  }
}
