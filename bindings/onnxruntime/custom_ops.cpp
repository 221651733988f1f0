// ONNX Runtime custom operators in the domain ai.gausskl. docs/embedding.md lists them.
#define ORT_API_MANUAL_INIT
#include <onnxruntime_cxx_api.h>

#include <gausskl/gausskl.hpp>

#include <array>
#include <functional>
#include <map>
#include <numeric>
#include <stdexcept>
#include <string>
#include <thread>
#include <vector>

namespace {

namespace gk = gausskl;
using Shape = std::vector<int64_t>;

// The first version with a parallel-for, so that every later runtime can load this library.
constexpr uint32_t kApiVersion = 17;

size_t size_of(const Shape& shape) {
  return std::accumulate(shape.begin(), shape.end(), size_t{1}, std::multiplies());
}

std::string to_string(const Shape& shape) {
  std::string text;
  for (const int64_t size : shape) text += (text.empty() ? "" : ", ") + std::to_string(size);
  return "[" + text + "]";
}

struct Tensor {
  Tensor(const Ort::KernelContext& context, size_t index) {
    const Ort::ConstValue value = context.GetInput(index);
    const auto info = value.GetTensorTypeAndShapeInfo();
    shape = info.GetShape();
    const size_t count = info.GetElementCount();
    if (info.GetElementType() == ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT) {
      array.type = GAUSSKL_FLOAT32;
    } else if (info.GetElementType() == ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT16) {
      array.type = GAUSSKL_FLOAT16;
    } else {
      throw std::invalid_argument("input " + std::to_string(index) + " must be float or float16");
    }
    array.data = value.GetTensorRawData();
    array.layout = GAUSSKL_PACKED;
    array.count = count;
  }

  Shape shape;
  gausskl_array array{};
};

// Invalid Gaussians give NaN, as stock operators would, and do not fail the run.
void run_kl(OrtKernelContext* context, const gausskl_batch& p, const gausskl_batch& q,
            const Shape& shape) {
  // ONNX Runtime does not tell its pool's size. It runs any number of tasks on the threads it has.
  static const auto cores = static_cast<int32_t>(std::max(1U, std::thread::hardware_concurrency()));
  struct Pool {
    OrtKernelContext* context;
    Ort::Status failure{nullptr};
  } pool{context};
  const auto parallel_for = [](void* raw, size_t count, gausskl_task task, void* argument) {
    Pool& host = *static_cast<Pool*>(raw);
    OrtStatus* status =
        Ort::GetApi().KernelContext_ParallelFor(host.context, task, count, 0, argument);
    if (status != nullptr) host.failure = Ort::Status(status);
  };
  const gausskl_options options{sizeof options, 0, 0, {&pool, parallel_for, cores}};
  const gausskl_output out{
      Ort::KernelContext(context).GetOutput(0, shape).GetTensorMutableRawData(), GAUSSKL_FLOAT32,
      GAUSSKL_PACKED, size_of(shape), 0};
  const gk::Status status{gausskl_kl(&p, &q, &out, &options)};
  if (!pool.failure.IsOK()) throw std::runtime_error(pool.failure.GetErrorMessage());
  if (!status.written()) throw std::invalid_argument(status.message());
}

int32_t read_form(const OrtKernelInfo* info, const char* attribute, bool full, int32_t fallback) {
  static const std::array<std::map<std::string, int32_t>, 2> forms{
      {{{"variance", GAUSSKL_VARIANCE},
        {"stddev", GAUSSKL_STDDEV},
        {"log_variance", GAUSSKL_LOG_VARIANCE},
        {"log_stddev", GAUSSKL_LOG_STDDEV},
        {"precision", GAUSSKL_PRECISION},
        {"softplus_stddev", GAUSSKL_SOFTPLUS_STDDEV}},
       {{"covariance", GAUSSKL_COVARIANCE},
        {"precision_matrix", GAUSSKL_PRECISION_MATRIX},
        {"cholesky", GAUSSKL_CHOLESKY},
        {"upper_cholesky", GAUSSKL_UPPER_CHOLESKY}}}};
  size_t size = 0;
  const bool given =
      Ort::Status(Ort::GetApi().KernelInfoGetAttribute_string(info, attribute, nullptr, &size))
          .IsOK();
  if (!given && fallback != 0) return fallback;
  const auto& allowed = forms[full ? 1 : 0];
  const auto found =
      allowed.find(given ? Ort::ConstKernelInfo(info).GetAttribute<std::string>(attribute) : "");
  if (found != allowed.end()) return found->second;
  std::string message = std::string("the attribute '") + attribute + "' must be one of:";
  for (const auto& entry : allowed) message += " " + entry.first;
  throw std::invalid_argument(message);
}

// [B, 2C, ...] → [B]. The first C channels are means and the rest spreads, read in place.
struct VaeKl {
  static constexpr const char* kName = "VaeKL";
  static constexpr size_t kInputs = 1;

  explicit VaeKl(const OrtKernelInfo* info)
      : form(read_form(info, "form", false, GAUSSKL_LOG_VARIANCE)) {}

  void compute(OrtKernelContext* context) const {
    const Tensor moments(Ort::KernelContext(context), 0);
    if (moments.shape.size() < 2 || moments.shape[1] % 2 != 0) {
      throw std::invalid_argument("the input must be [B, 2C, ...], not " +
                                  to_string(moments.shape));
    }
    const size_t dim = size_of({moments.shape.begin() + 1, moments.shape.end()}) / 2;
    const size_t half_bytes = dim * (moments.array.type == GAUSSKL_FLOAT32 ? 4 : 2);
    gausskl_array mean = moments.array;
    mean.layout = GAUSSKL_ROWS;
    mean.count = static_cast<size_t>(moments.shape[0]);
    mean.stride = static_cast<ptrdiff_t>(2 * half_bytes);
    gausskl_array spread = mean;
    if (mean.count > 0) spread.data = static_cast<const char*>(mean.data) + half_bytes;
    run_kl(context, {sizeof(gausskl_batch), 0, form, dim, mean, spread}, gk::StandardNormal::raw(),
           {moments.shape[0]});
  }

  int32_t form;
};

// (mean_p, spread_p, mean_q, spread_q) → one value per Gaussian.
template <bool kFull>
struct PairedKl {
  static constexpr const char* kName = kFull ? "FullKL" : "DiagonalKL";
  static constexpr size_t kInputs = 4;

  explicit PairedKl(const OrtKernelInfo* info)
      : form_p(read_form(info, "form", kFull, 0)),
        form_q(read_form(info, "q_form", kFull, form_p)) {}

  struct Operand {
    gausskl_batch batch;
    Shape shape;  // without the dim
  };

  static Operand read_operand(OrtKernelContext* context, size_t first_input, int32_t form) {
    const Tensor mean(Ort::KernelContext(context), first_input);
    const Tensor spread(Ort::KernelContext(context), first_input + 1);
    Shape expected = mean.shape;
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
    if (p.shape != q.shape && size_of(p.shape) != 1 && size_of(q.shape) != 1) {
      throw std::invalid_argument("batches of shapes " + to_string(p.shape) + " and " +
                                  to_string(q.shape) +
                                  " do not match, and neither is a single Gaussian");
    }
    Shape shape = size_of(p.shape) == 1 ? q.shape : p.shape;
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
    return Ort::GetApi().CreateStatus(ORT_INVALID_ARGUMENT,
                                      (std::string(name) + ": " + error.what()).c_str());
  }
}

template <class Logic>
struct Kernel : Logic {
  using Logic::Logic;
  OrtStatus* ComputeV2(OrtKernelContext* context) {
    return status_of(Logic::kName, [&] { this->compute(context); });
  }
};

template <class Logic>
struct Operator : Ort::CustomOpBase<Operator<Logic>, Kernel<Logic>, true> {
  Operator() { this->version = kApiVersion; }

  const char* GetName() const { return Logic::kName; }
  size_t GetInputTypeCount() const { return Logic::kInputs; }
  ONNXTensorElementDataType GetInputType(size_t /*index*/) const {
    return ONNX_TENSOR_ELEMENT_DATA_TYPE_UNDEFINED;
  }
  size_t GetOutputTypeCount() const { return 1; }
  ONNXTensorElementDataType GetOutputType(size_t /*index*/) const {
    return ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT;
  }
  OrtStatus* CreateKernelV2(const OrtApi& /*api*/, const OrtKernelInfo* info, void** kernel) const {
    return status_of(Logic::kName, [&] { *kernel = new Kernel<Logic>(info); });
  }
};

}  // namespace

extern "C" GAUSSKL_API OrtStatus* RegisterCustomOps(OrtSessionOptions* options,
                                                    const OrtApiBase* base) {
  const OrtApi* api = base->GetApi(kApiVersion);
  if (api == nullptr)
    return base->GetApi(1)->CreateStatus(ORT_FAIL, "gausskl needs ONNX Runtime 1.17 or later");
  Ort::InitApi(api);
  return status_of("gausskl", [&] {
    static const Operator<VaeKl> vae;
    static const Operator<PairedKl<false>> diagonal;
    static const Operator<PairedKl<true>> full;
    // Sessions borrow the domain, so it lives as long as the library.
    static Ort::CustomOpDomain domain = [] {
      Ort::CustomOpDomain made("ai.gausskl");
      made.Add(&vae);
      made.Add(&diagonal);
      made.Add(&full);
      return made;
    }();
    Ort::UnownedSessionOptions(options).Add(domain);
  });
}
