#define DOCTEST_CONFIG_IMPLEMENT
#include <doctest/doctest.h>

#include <gausskl/gausskl.hpp>

#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <string>

namespace {

// Asks the kernel, so that a fault in the library's own detection cannot skip the tests.
bool cpu_lacks(const std::string& isa) {
  if (isa != "avx512" && isa != "avx2") return false;
  std::ifstream info("/proc/cpuinfo");
  for (std::string word; info >> word;) {
    if (word == (isa == "avx2" ? "avx2" : "avx512vl")) return false;
  }
  return true;
}

}  // namespace

TEST_CASE("the expected instruction set is the one that runs") {
  const char* expected = std::getenv("GAUSSKL_TEST_EXPECT_ISA");
  REQUIRE_MESSAGE(expected != nullptr, "meson test sets GAUSSKL_TEST_EXPECT_ISA");
  CHECK(std::string(gausskl::active_isa()) == expected);
}

int main(int argc, char** argv) {
  constexpr int kSkipped = 77;
  const char* cap = std::getenv("GAUSSKL_ISA");
  if (cap != nullptr && cpu_lacks(cap)) {
    std::printf("this CPU lacks %s\n", cap);
    return kSkipped;
  }
  return doctest::Context(argc, argv).run();
}
