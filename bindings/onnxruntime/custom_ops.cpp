// ONNX Runtime custom operators in the domain ai.gausskl. docs/onnxruntime.md lists them.
#include <gausskl/gausskl.hpp>

#include <array>
#include <optional>
#include <thread>

#include "shapes.h"

namespace gausskl::onnx {
namespace {

struct Tensor {
  Tensor(const OrtKernelContext* context, size_t index) {
    const auto* value = fetch<const OrtValue*>(GAUSSKL_ORT(KernelContext_GetInput), context, index);
    const TensorInfo info(
        fetch<OrtTensorTypeAndShapeInfo*>(GAUSSKL_ORT(GetTensorTypeAndShape), value));
    shape = sizes_of(info.get());
    const auto type =
        fetch<ONNXTensorElementDataType>(GAUSSKL_ORT(GetTensorElementType), info.get());
    if (type == ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT) {
      array.type = GAUSSKL_FLOAT32;
    } else if (type == ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT16) {
      array.type = GAUSSKL_FLOAT16;
    } else {
      throw std::invalid_argument("input " + std::to_string(index) + " must be float or float16");
    }
    array.data = fetch<void*>(GAUSSKL_ORT(GetTensorMutableData), const_cast<OrtValue*>(value));
    array.layout = GAUSSKL_PACKED;
    array.count = count_of(shape);
  }

  Sizes shape;
  gausskl_array array{};
};

// Invalid Gaussians give NaN, as stock operators would, and do not fail the run.
void run_kl(OrtKernelContext* context, const gausskl_batch& p, const gausskl_batch& q,
            const Sizes& shape) {
  // ONNX Runtime does not tell its pool's size. It runs any number of tasks on the threads it has.
  static const auto cores = static_cast<int32_t>(std::max(1U, std::thread::hardware_concurrency()));
  struct Pool {
    OrtKernelContext* context;
    Failure failure{};
  } pool{context};
  const auto parallel_for = [](void* raw, size_t count, gausskl_task task, void* argument) {
    Pool& host = *static_cast<Pool*>(raw);
    Failure failure(
        GAUSSKL_ORT(KernelContext_ParallelFor)(host.context, task, count, size_t{0}, argument));
    if (failure) host.failure = std::move(failure);
  };
  const gausskl_options options{sizeof options, 0, 0, {&pool, parallel_for, cores}};
  auto* result = fetch<OrtValue*>(GAUSSKL_ORT(KernelContext_GetOutput), context, size_t{0},
                                  shape.data(), shape.size());
  const gausskl_output out{fetch<void*>(GAUSSKL_ORT(GetTensorMutableData), result), GAUSSKL_FLOAT32,
                           GAUSSKL_PACKED, count_of(shape), 0};
  const Status status{gausskl_kl(&p, &q, &out, &options)};
  require(pool.failure.release());
  if (!status.written()) throw std::invalid_argument(status.message());
}

std::optional<std::string> read_text(const OrtKernelInfo* info, const char* attribute) {
  const auto read = GAUSSKL_ORT(KernelInfoGetAttribute_string);
  size_t size = 0;
  if (Failure(read(info, attribute, nullptr, &size))) return std::nullopt;
  std::string text(size, '\0');
  require(read(info, attribute, text.data(), &size));
  text.pop_back();
  return text;
}

int32_t read_form(const OrtKernelInfo* info, const char* attribute, Shape shape,
                  std::optional<int32_t> fallback) {
  const std::optional<std::string> given = read_text(info, attribute);
  if (!given && fallback) return *fallback;
  std::string message = std::string("the attribute '") + attribute + "' must be one of:";
  for (const FormInfo& form : forms) {
    if (form.shape != shape) continue;
    if (given == form.name) return form.id;
    message += std::string(" ") + form.name;
  }
  throw std::invalid_argument(message);
}

// [B, 2C, ...] → [B]. The first C channels are means and the rest spreads, read in place.
struct VaeKl {
  static constexpr const char* kName = "VaeKL";
  static constexpr size_t kInputs = 1;

  explicit VaeKl(const OrtKernelInfo* info)
      : form(read_form(info, "form", Shape::diagonal, GAUSSKL_LOG_VARIANCE)) {}

  static void infer(const OrtShapeInferContext* context) {
    const Axes moments = declared_input(context, 0);
    if (!moments.empty()) declare_output(context, {moments[0]});
  }

  void compute(OrtKernelContext* context) const {
    const Tensor moments(context, 0);
    if (moments.shape.size() < 2 || moments.shape[1] % 2 != 0) {
      throw std::invalid_argument("the input must be [B, 2C, ...], not " +
                                  to_string(moments.shape));
    }
    const size_t dim = count_of({moments.shape.begin() + 1, moments.shape.end()}) / 2;
    const size_t half_bytes = dim * (moments.array.type == GAUSSKL_FLOAT32 ? 4 : 2);
    gausskl_array mean = moments.array;
    mean.layout = GAUSSKL_ROWS;
    mean.count = static_cast<size_t>(moments.shape[0]);
    mean.stride = static_cast<ptrdiff_t>(2 * half_bytes);
    gausskl_array spread = mean;
    if (mean.count > 0) spread.data = static_cast<const char*>(mean.data) + half_bytes;
    run_kl(context, {sizeof(gausskl_batch), 0, form, dim, mean, spread}, StandardNormal::raw(),
           {moments.shape[0]});
  }

  int32_t form;
};

// (mean_p, spread_p, mean_q, spread_q) → one value per Gaussian.
template <Shape kShape>
struct PairedKl {
  static constexpr bool kFull = kShape == Shape::full;
  static constexpr const char* kName = kFull ? "FullKL" : "DiagonalKL";
  static constexpr size_t kInputs = 4;

  explicit PairedKl(const OrtKernelInfo* info)
      : form_p(read_form(info, "form", kShape, std::nullopt)),
        form_q(read_form(info, "q_form", kShape, form_p)) {}

  static void infer(const OrtShapeInferContext* context) {
    const auto p = declared_batch(context, 0);
    const auto q = declared_batch(context, 2);
    if (p && q) declare_output(context, broadcast(*p, *q));
  }

  static std::optional<Axes> declared_batch(const OrtShapeInferContext* context,
                                            size_t first_input) {
    Axes mean = declared_input(context, first_input);
    if (mean.empty()) return std::nullopt;
    mean.pop_back();
    return mean;
  }

  struct Operand {
    gausskl_batch batch;
    Sizes shape;  // without the dim
  };

  static Operand read_operand(OrtKernelContext* context, size_t first_input, int32_t form) {
    const Tensor mean(context, first_input);
    const Tensor spread(context, first_input + 1);
    Sizes expected = mean.shape;
    if (kFull && !expected.empty()) expected.push_back(expected.back());
    if (expected.empty() || spread.shape != expected) {
      throw std::invalid_argument("a mean of shape " + to_string(mean.shape) +
                                  " does not go with a spread of shape " + to_string(spread.shape));
    }
    return {{sizeof(gausskl_batch), 0, form, static_cast<size_t>(mean.shape.back()), mean.array,
             spread.array},
            {mean.shape.begin(), mean.shape.end() - 1}};
  }

  void compute(OrtKernelContext* context) const {
    const Operand p = read_operand(context, 0, form_p);
    const Operand q = read_operand(context, 2, form_q);
    if (p.shape != q.shape && count_of(p.shape) != 1 && count_of(q.shape) != 1) {
      throw std::invalid_argument("batches of shapes " + to_string(p.shape) + " and " +
                                  to_string(q.shape) +
                                  " do not match, and neither is a single Gaussian");
    }
    Sizes shape = count_of(p.shape) == 1 ? q.shape : p.shape;
    shape.insert(shape.begin(), std::max(p.shape.size(), q.shape.size()) - shape.size(), 1);
    run_kl(context, p.batch, q.batch, shape);
  }

  int32_t form_p;
  int32_t form_q;
};

template <class Body>
OrtStatus* status_of(const char* name, Body body) noexcept {
  try {
    body();
    return nullptr;
  } catch (const std::exception& error) {
    return GAUSSKL_ORT(CreateStatus)(ORT_INVALID_ARGUMENT,
                                     (std::string(name) + ": " + error.what()).c_str());
  }
}

template <auto kValue>
constexpr auto kAlways = [](auto... /*arguments*/) { return kValue; };

template <class Kernel>
OrtCustomOp make_operator() {
  OrtCustomOp op{};
  op.version = Runtime::kVersion;
  op.GetName = [](const OrtCustomOp*) { return Kernel::kName; };
  op.GetExecutionProviderType = [](const OrtCustomOp*) { return "CPUExecutionProvider"; };
  op.GetInputTypeCount = kAlways<Kernel::kInputs>;
  op.GetInputType = kAlways<ONNX_TENSOR_ELEMENT_DATA_TYPE_UNDEFINED>;
  op.GetInputCharacteristic = kAlways<INPUT_OUTPUT_REQUIRED>;
  op.GetInputMemoryType = kAlways<OrtMemTypeDefault>;
  op.GetOutputTypeCount = kAlways<size_t{1}>;
  op.GetOutputType = kAlways<ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT>;
  op.GetOutputCharacteristic = kAlways<INPUT_OUTPUT_REQUIRED>;
  op.GetVariadicInputMinArity = op.GetVariadicOutputMinArity = kAlways<1>;
  op.GetVariadicInputHomogeneity = op.GetVariadicOutputHomogeneity = kAlways<1>;
  op.GetStartVersion = kAlways<1>;
  op.GetEndVersion = kAlways<INT32_MAX>;
  op.InferOutputShapeFn = [](const OrtCustomOp*, OrtShapeInferContext* context) {
    return status_of(Kernel::kName, [&] { Kernel::infer(context); });
  };
  op.CreateKernelV2 = [](const OrtCustomOp*, const OrtApi*, const OrtKernelInfo* info,
                         void** kernel) {
    return status_of(Kernel::kName, [&] { *kernel = new Kernel(info); });
  };
  op.KernelComputeV2 = [](void* kernel, OrtKernelContext* context) {
    return status_of(Kernel::kName, [&] { static_cast<Kernel*>(kernel)->compute(context); });
  };
  op.KernelDestroy = [](void* kernel) { delete static_cast<Kernel*>(kernel); };
  return op;
}

// Sessions borrow the domain, so it lives as long as the library.
OrtCustomOpDomain* domain() {
  using Domain = std::unique_ptr<OrtCustomOpDomain, Release>;
  static const std::array operators{make_operator<VaeKl>(),
                                    make_operator<PairedKl<Shape::diagonal>>(),
                                    make_operator<PairedKl<Shape::full>>()};
  static const Domain filled = [] {
    Domain made(fetch<OrtCustomOpDomain*>(GAUSSKL_ORT(CreateCustomOpDomain), "ai.gausskl"));
    for (const OrtCustomOp& op : operators)
      require(GAUSSKL_ORT(CustomOpDomain_Add)(made.get(), &op));
    return made;
  }();
  return filled.get();
}

}  // namespace
}  // namespace gausskl::onnx

extern "C" GAUSSKL_API OrtStatus* RegisterCustomOps(OrtSessionOptions* options,
                                                    const OrtApiBase* base) {
  using namespace gausskl::onnx;
  if (!Runtime::connect(*base))
    return base->GetApi(1)->CreateStatus(ORT_FAIL, "gausskl needs ONNX Runtime 1.17 or later");
  return status_of("gausskl", [&] { require(GAUSSKL_ORT(AddCustomOpDomain)(options, domain())); });
}
