// Prints each diagonal Gaussian's closest neighbour by KL(itself‖neighbour).
// The files hold raw float32 values in this machine's byte order, one Gaussian per row.
#include <gausskl/gausskl.hpp>

#include <charconv>
#include <cinttypes>
#include <cstdio>
#include <cstring>
#include <fstream>
#include <iterator>
#include <stdexcept>
#include <string>
#include <vector>

namespace gk = gausskl;

namespace {

std::vector<float> read_floats(const std::string& path) {
  std::ifstream file(path, std::ios::binary);
  if (!file) throw std::runtime_error("cannot open " + path);
  const std::vector<char> bytes(std::istreambuf_iterator<char>(file), {});
  if (bytes.empty() || bytes.size() % sizeof(float) != 0) {
    throw std::runtime_error(path + " has " + std::to_string(bytes.size()) +
                             " bytes, so it is not raw float32");
  }
  std::vector<float> values(bytes.size() / sizeof(float));
  std::memcpy(values.data(), bytes.data(), bytes.size());
  return values;
}

size_t read_dim(const std::string& text) {
  size_t dim = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), dim);
  if (error != std::errc() || *end != '\0')
    throw std::runtime_error("DIM is not a whole number: " + text);
  return dim;
}

int print_closest(const std::vector<float>& means, const std::vector<float>& variances,
                  size_t dim) {
  const auto model = gk::diagonal(dim, means, gk::variance(variances));
  // Two each, because one of them is the Gaussian itself.
  std::vector<float> values(2 * model.count());
  std::vector<int64_t> indices(values.size());
  const gk::Status status = gk::nearest(model, model, gk::Score::query_to_item, 2, values, indices);
  if (!status.written()) throw std::runtime_error(status.message());

  std::puts("gaussian\tclosest\tkl");
  for (size_t i = 0; i < model.count(); ++i) {
    const size_t slot = 2 * i + (indices[2 * i] == static_cast<int64_t>(i) ? 1 : 0);
    std::printf("%zu\t%" PRId64 "\t%.7g\n", i, indices[slot], values[slot]);
  }
  if (!status.ok())
    std::fprintf(stderr, "closest: Gaussian %zu is invalid: %s\n", status.first_invalid,
                 status.message());
  return status.ok() ? 0 : 1;
}

}  // namespace

int main(int argc, char** argv) {
  try {
    if (argc != 4) throw std::runtime_error("usage: closest MEANS.f32 VARIANCES.f32 DIM");
    return print_closest(read_floats(argv[1]), read_floats(argv[2]), read_dim(argv[3]));
  } catch (const std::exception& error) {
    std::fprintf(stderr, "closest: %s\n", error.what());
    return 2;
  }
}
