// The only way to ONNX Runtime's functions. A call to one that 1.17 lacks does not compile.
// The runtime's C++ header is left out, since it calls whatever its own release has.
#pragma once

#include <onnxruntime_c_api.h>

#include <cstddef>
#include <memory>
#include <stdexcept>

#define GAUSSKL_ORT(name) (Runtime::function<offsetof(OrtApi, name)>(&OrtApi::name))

namespace gausskl::onnx {

class Runtime {
 public:
  // The first version with a parallel-for and shape inference.
  static constexpr uint32_t kVersion = 17;

  // Returns false if the runtime is older than kVersion.
  static bool connect(const OrtApiBase& base) {
    static const OrtApi* const found = table_ = base.GetApi(kVersion);
    return found != nullptr;
  }

  // Releases only append to the table, so a function's offset in it tells its age.
  template <size_t kOffset>
  static auto function(auto member) {
    static_assert(kOffset <= offsetof(OrtApi, KernelContext_ParallelFor),
                  "this function is too new for ONNX Runtime 1.17");
    return table_->*member;
  }

 private:
  static inline const OrtApi* table_ = nullptr;
};

struct Release {
  void operator()(OrtStatus* status) const { GAUSSKL_ORT(ReleaseStatus)(status); }
  void operator()(OrtCustomOpDomain* domain) const { GAUSSKL_ORT(ReleaseCustomOpDomain)(domain); }
  void operator()(OrtTensorTypeAndShapeInfo* info) const {
    GAUSSKL_ORT(ReleaseTensorTypeAndShapeInfo)(info);
  }
};

using Failure = std::unique_ptr<OrtStatus, Release>;
using TensorInfo = std::unique_ptr<OrtTensorTypeAndShapeInfo, Release>;

inline void require(OrtStatus* status) {
  const Failure failure(status);
  if (failure) throw std::runtime_error(GAUSSKL_ORT(GetErrorMessage)(status));
}

// Calls a function whose last argument receives a T.
template <class T>
T fetch(auto function, auto... arguments) {
  T result{};
  require(function(arguments..., &result));
  return result;
}

}  // namespace gausskl::onnx
