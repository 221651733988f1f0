/* A program outside the checkout, built as C99 and as C23. */
#include <gausskl/gausskl.h>

int main(void) {
  const double mean[2] = {1, 2};
  gausskl_batch p = {.size = sizeof p, .form = GAUSSKL_VARIANCE, .dim = 2};
  const gausskl_batch q = {.size = sizeof q, .form = GAUSSKL_STANDARD_NORMAL};
  double sum = 0;
  p.mean =
      (gausskl_array){.data = mean, .type = GAUSSKL_FLOAT64, .layout = GAUSSKL_PACKED, .count = 2};
  p.spread = (gausskl_array){.type = GAUSSKL_FLOAT64, .layout = GAUSSKL_CONSTANT, .constant = 1};
  return gausskl_kl_sum(&p, &q, &sum, NULL).code == GAUSSKL_OK && sum == 2.5 ? 0 : 1;
}
