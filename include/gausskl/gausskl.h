/* The binary interface of gausskl, in C99. docs/interface.md is the reference. */
#ifndef GAUSSKL_GAUSSKL_H
#define GAUSSKL_GAUSSKL_H

/* NOLINTBEGIN(modernize-*, performance-enum-size): this header is C. */
#include <stddef.h>
#include <stdint.h>

#define GAUSSKL_API __attribute__((visibility("default")))

#ifdef __cplusplus
extern "C" {
#endif

/* Struct fields and arguments hold these enums as int32_t, whose size no compiler flag changes. */

enum gausskl_type {
  GAUSSKL_FLOAT32 = 1,
  GAUSSKL_FLOAT64 = 2,
  GAUSSKL_FLOAT16 = 3,  /* input only; computed as float */
  GAUSSKL_BFLOAT16 = 4, /* input only; computed as float */
  GAUSSKL_INT64 = 5,    /* this and the following are for indices */
  GAUSSKL_UINT64 = 6,
  GAUSSKL_INT32 = 7,
  GAUSSKL_UINT32 = 8
};

enum gausskl_layout {
  GAUSSKL_PACKED = 1,   /* `count` elements, one row after another */
  GAUSSKL_ROWS = 2,     /* `count` rows, `stride` bytes apart */
  GAUSSKL_SHARED = 3,   /* one row of `count` elements for every Gaussian; input only */
  GAUSSKL_CONSTANT = 4, /* `constant` for every element; input only */
  GAUSSKL_STRIDED = 5   /* as GAUSSKL_ROWS, but `data` points to a gausskl_strides */
};

enum gausskl_form {
  GAUSSKL_VARIANCE = 1,
  GAUSSKL_STDDEV = 2,
  GAUSSKL_LOG_VARIANCE = 3,
  GAUSSKL_LOG_STDDEV = 4,
  GAUSSKL_PRECISION = 5,
  GAUSSKL_SOFTPLUS_STDDEV = 6,
  GAUSSKL_STANDARD_NORMAL = 7, /* takes the other operand's dim; its arrays are ignored */
  GAUSSKL_COVARIANCE = 8,      /* a row-major dim x dim matrix, as are the next three */
  GAUSSKL_PRECISION_MATRIX = 9,
  GAUSSKL_CHOLESKY = 10,      /* lower L, with covariance L L' */
  GAUSSKL_UPPER_CHOLESKY = 11 /* upper U, with covariance U' U */
};

enum gausskl_score {
  GAUSSKL_QUERY_TO_ITEM = 1, /* KL(query || item) */
  GAUSSKL_ITEM_TO_QUERY = 2,
  GAUSSKL_SYMMETRIC = 3 /* the sum of both, not halved */
};

enum gausskl_code {
  GAUSSKL_OK = 0,

  /* Some Gaussians are invalid. They got NaN, and the others got their results. */
  GAUSSKL_NAN_INPUT = 1,
  GAUSSKL_INFINITE_MEAN = 2,
  GAUSSKL_INFINITE_VARIANCE = 3,
  GAUSSKL_NEGATIVE_SPREAD = 4,
  GAUSSKL_NOT_POSITIVE_DEFINITE = 5,
  GAUSSKL_ASYMMETRIC = 6,
  GAUSSKL_SINGULAR_FACTOR = 7,
  GAUSSKL_NOT_LOWER_TRIANGULAR = 8,
  GAUSSKL_NOT_UPPER_TRIANGULAR = 9,
  /* Every Gaussian is valid, but a gradient may be NaN. */
  GAUSSKL_WEIGHT_NOT_FINITE = 10,
  GAUSSKL_UNDEFINED_SUM = 11,

  /* The call failed, and no output holds a result. */
  GAUSSKL_FIRST_FAILURE = 100,
  GAUSSKL_NULL_POINTER = 100,
  GAUSSKL_BAD_STRUCT = 101,
  GAUSSKL_BAD_ENUM = 102,
  GAUSSKL_BAD_DIM = 103,
  GAUSSKL_DIM_MISMATCH = 104,
  GAUSSKL_PARTIAL_ROW = 105,
  GAUSSKL_COUNT_MISMATCH = 106,
  GAUSSKL_OUTPUT_SIZE = 107,
  GAUSSKL_TYPE_MISMATCH = 108,
  GAUSSKL_TOO_LARGE = 109,
  GAUSSKL_INDEX_OUT_OF_RANGE = 110,
  GAUSSKL_NESTED_GATHER = 111,
  GAUSSKL_NOT_DIAGONAL = 112,
  GAUSSKL_BAD_THREADS = 113,
  GAUSSKL_OUT_OF_MEMORY = 114,
  GAUSSKL_NO_PARAMETERS = 115,
  GAUSSKL_OVERLAP = 116,
  GAUSSKL_MATRIX_SHAPE = 117
};

enum gausskl_operand {
  GAUSSKL_P = 1, /* or the queries */
  GAUSSKL_Q = 2  /* or the items */
};

typedef struct gausskl_status {
  int32_t code;         /* a gausskl_code; for invalid Gaussians, the first one's cause */
  int32_t operand;      /* the gausskl_operand that `code` is about, or 0 */
  size_t invalid_count; /* how many results are NaN; for all-pairs calls, how many Gaussians */
  size_t first_invalid; /* the position of the first, if there is one */
} gausskl_status;

/* Where the elements of a GAUSSKL_STRIDED array lie. Distances are in bytes. They may be negative,
   or 0 in an input or a gradient. */
typedef struct gausskl_strides {
  const void* data;  /* the first element of row 0; an output's must be writable */
  ptrdiff_t element; /* between neighbouring elements of a row */
  ptrdiff_t line;    /* where a row is a matrix: between the starts of the matrix's own rows */
  /* A second batch axis, as in a channel-first tensor. Unless `group` is 0, row i starts at
     (n / group) * group_stride + (n % group) * stride, with n = first + i. */
  size_t group;
  ptrdiff_t group_stride;
  size_t first;
} gausskl_strides;

/* An input array. It needs no alignment. */
typedef struct gausskl_array {
  const void* data;
  int32_t type;        /* a gausskl_type */
  int32_t layout;      /* a gausskl_layout */
  size_t count;        /* elements or rows, as the layout says */
  ptrdiff_t stride;    /* for GAUSSKL_ROWS and GAUSSKL_STRIDED; may be negative */
  double constant;     /* for GAUSSKL_CONSTANT; rounded to the computed type */
  int32_t index_type;  /* 0, or the gausskl_type of `indices` */
  const void* indices; /* with an index_type, Gaussian i is row indices[i] */
  size_t index_count;
} gausskl_array;

/* An output array of exactly the result's size and type. */
typedef struct gausskl_output {
  void* data;
  int32_t type;
  int32_t layout;
  size_t count;
  ptrdiff_t stride;
} gausskl_output;

typedef struct gausskl_batch {
  uint32_t size;  /* sizeof(gausskl_batch) */
  uint32_t flags; /* 0 */
  int32_t form;   /* a gausskl_form */
  size_t dim;
  gausskl_array mean;
  gausskl_array spread;
} gausskl_batch;

typedef void (*gausskl_task)(void* argument, size_t index);

/* A host's thread pool. `parallel_for` must call task(argument, i) once for each i below `count`,
   on any threads, and return when all calls have. */
typedef struct gausskl_executor {
  void* context;
  void (*parallel_for)(void* context, size_t count, gausskl_task task, void* argument);
  int32_t concurrency;
} gausskl_executor;

/* A null pointer to options gives the defaults. */
typedef struct gausskl_options {
  uint32_t size;             /* sizeof(gausskl_options) */
  uint32_t flags;            /* 0 */
  int32_t threads;           /* the most threads to use; 0 for OpenMP's or the executor's count */
  gausskl_executor executor; /* replaces OpenMP if its parallel_for is set */
} gausskl_options;

/* KL(p || q) in nats, one value per pair. A batch of one meets a batch of any count. */
GAUSSKL_API gausskl_status gausskl_kl(const gausskl_batch* p, const gausskl_batch* q,
                                      const gausskl_output* out, const gausskl_options* options);

/* KL(p || q) of diagonal Gaussians, one value per pair and dimension. */
GAUSSKL_API gausskl_status gausskl_kl_terms(const gausskl_batch* p, const gausskl_batch* q,
                                            const gausskl_output* out,
                                            const gausskl_options* options);

/* The sum of what gausskl_kl gives. It is NaN unless the status is GAUSSKL_OK. */
GAUSSKL_API gausskl_status gausskl_kl_sum(const gausskl_batch* p, const gausskl_batch* q,
                                          double* sum, const gausskl_options* options);

/* An output that is all zeros is not wanted. Each of the others has a row per Gaussian of its
   input: one row for a shared array or a batch of one, and one number for a constant. Results
   that strides of 0 send to one place are summed there. */
typedef struct gausskl_gradients {
  uint32_t size;  /* sizeof(gausskl_gradients) */
  uint32_t flags; /* 0 */
  gausskl_output p_mean;
  gausskl_output p_spread;
  gausskl_output q_mean;
  gausskl_output q_spread;
} gausskl_gradients;

/* The gradient of the sum of upstream[i] * KL(p[i] || q[i]). A null `upstream` is all ones. */
GAUSSKL_API gausskl_status gausskl_kl_gradient(const gausskl_batch* p, const gausskl_batch* q,
                                               const gausskl_array* upstream,
                                               const gausskl_gradients* out,
                                               const gausskl_options* options);

/* The same with a weight for each of gausskl_kl_terms' results. */
GAUSSKL_API gausskl_status gausskl_kl_terms_gradient(const gausskl_batch* p, const gausskl_batch* q,
                                                     const gausskl_array* upstream,
                                                     const gausskl_gradients* out,
                                                     const gausskl_options* options);

/* A direction in the space of the parameters. Each array has a row per Gaussian of its operand,
   unless it is shared or constant. One that is all zeros stands for tangents of 0. */
typedef struct gausskl_tangents {
  uint32_t size;  /* sizeof(gausskl_tangents) */
  uint32_t flags; /* 0 */
  gausskl_array p_mean;
  gausskl_array p_spread;
  gausskl_array q_mean;
  gausskl_array q_spread;
} gausskl_tangents;

/* The derivatives of those two gradients along `tangents`, for diagonal Gaussians. */
GAUSSKL_API gausskl_status gausskl_kl_hessian_product(
    const gausskl_batch* p, const gausskl_batch* q, const gausskl_array* upstream,
    const gausskl_tangents* tangents, const gausskl_gradients* out, const gausskl_options* options);
GAUSSKL_API gausskl_status gausskl_kl_terms_hessian_product(
    const gausskl_batch* p, const gausskl_batch* q, const gausskl_array* upstream,
    const gausskl_tangents* tangents, const gausskl_gradients* out, const gausskl_options* options);

/* The same seven for KL(p || q) + KL(q || p). */
GAUSSKL_API gausskl_status gausskl_symmetric_kl(const gausskl_batch* p, const gausskl_batch* q,
                                                const gausskl_output* out,
                                                const gausskl_options* options);
GAUSSKL_API gausskl_status gausskl_symmetric_kl_terms(const gausskl_batch* p,
                                                      const gausskl_batch* q,
                                                      const gausskl_output* out,
                                                      const gausskl_options* options);
GAUSSKL_API gausskl_status gausskl_symmetric_kl_sum(const gausskl_batch* p, const gausskl_batch* q,
                                                    double* sum, const gausskl_options* options);
GAUSSKL_API gausskl_status gausskl_symmetric_kl_gradient(const gausskl_batch* p,
                                                         const gausskl_batch* q,
                                                         const gausskl_array* upstream,
                                                         const gausskl_gradients* out,
                                                         const gausskl_options* options);
GAUSSKL_API gausskl_status gausskl_symmetric_kl_terms_gradient(const gausskl_batch* p,
                                                               const gausskl_batch* q,
                                                               const gausskl_array* upstream,
                                                               const gausskl_gradients* out,
                                                               const gausskl_options* options);
GAUSSKL_API gausskl_status gausskl_symmetric_kl_hessian_product(
    const gausskl_batch* p, const gausskl_batch* q, const gausskl_array* upstream,
    const gausskl_tangents* tangents, const gausskl_gradients* out, const gausskl_options* options);
GAUSSKL_API gausskl_status gausskl_symmetric_kl_terms_hessian_product(
    const gausskl_batch* p, const gausskl_batch* q, const gausskl_array* upstream,
    const gausskl_tangents* tangents, const gausskl_gradients* out, const gausskl_options* options);

/* Row i starts i * stride bytes from `data`. A stride of 0 shares one row. */
typedef struct gausskl_rows {
  const void* data;
  ptrdiff_t stride;
} gausskl_rows;

/* Pairs whose arrays all hold one type, with each row's elements side by side. */
typedef struct gausskl_pairs {
  int32_t type;   /* GAUSSKL_FLOAT32 or GAUSSKL_FLOAT64, which is also the type of the results */
  int32_t p_form; /* a gausskl_form */
  int32_t q_form;
  size_t dim;
  size_t count;
  gausskl_rows p_mean;
  gausskl_rows p_spread;
  gausskl_rows q_mean;
  gausskl_rows q_spread;
} gausskl_pairs;

/* gausskl_kl and its kin at the least cost for a small call, always on the calling thread. `out`
   holds `count` results. The rows of a standard normal are ignored. */
GAUSSKL_API gausskl_status gausskl_direct_kl(const gausskl_pairs* pairs, void* out);
GAUSSKL_API gausskl_status gausskl_direct_kl_sum(const gausskl_pairs* pairs, double* sum);
GAUSSKL_API gausskl_status gausskl_direct_symmetric_kl(const gausskl_pairs* pairs, void* out);
GAUSSKL_API gausskl_status gausskl_direct_symmetric_kl_sum(const gausskl_pairs* pairs, double* sum);

/* KL(p[i] || q[j]) for every i and j, as a row-major matrix with a row for each of p. */
GAUSSKL_API gausskl_status gausskl_pairwise_kl(const gausskl_batch* p, const gausskl_batch* q,
                                               const gausskl_output* out,
                                               const gausskl_options* options);

GAUSSKL_API gausskl_status gausskl_pairwise_symmetric_kl(const gausskl_batch* p,
                                                         const gausskl_batch* q,
                                                         const gausskl_output* out,
                                                         const gausskl_options* options);

/* The k items with the lowest gausskl_score for each query, best first: exactly those that the
   paired call over all items gives, with ties to the lower index. `indices` is GAUSSKL_INT64.
   Slots that no valid item fills hold -1 and infinity. */
GAUSSKL_API gausskl_status gausskl_nearest(const gausskl_batch* queries, const gausskl_batch* items,
                                           int32_t score, size_t k, const gausskl_output* values,
                                           const gausskl_output* indices,
                                           const gausskl_options* options);

/* An immutable copy of some items, prepared for one score. Many threads may query it at once. */
typedef struct gausskl_bank gausskl_bank;

/* *bank is null unless the status is GAUSSKL_OK. An invalid item fails the call. */
GAUSSKL_API gausskl_status gausskl_make_bank(const gausskl_batch* items, int32_t score,
                                             gausskl_bank** bank, const gausskl_options* options);

/* These two accept a null bank. */
GAUSSKL_API void gausskl_free_bank(gausskl_bank* bank);
GAUSSKL_API size_t gausskl_bank_count(const gausskl_bank* bank);

/* A row-major matrix with a row for each query and a column for each item. */
GAUSSKL_API gausskl_status gausskl_bank_scores(const gausskl_bank* bank,
                                               const gausskl_batch* queries,
                                               const gausskl_output* out,
                                               const gausskl_options* options);

/* As gausskl_nearest. */
GAUSSKL_API gausskl_status gausskl_bank_nearest(const gausskl_bank* bank,
                                                const gausskl_batch* queries, size_t k,
                                                const gausskl_output* values,
                                                const gausskl_output* indices,
                                                const gausskl_options* options);

/* Static text for a gausskl_code. */
GAUSSKL_API const char* gausskl_message(int32_t code);

/* "avx512", "avx2", "neon" or "baseline". The environment variable GAUSSKL_ISA caps it. */
GAUSSKL_API const char* gausskl_active_isa(void);

GAUSSKL_API const char* gausskl_version(void);

#ifdef __cplusplus
}
#endif
/* NOLINTEND(modernize-*, performance-enum-size) */

#endif
