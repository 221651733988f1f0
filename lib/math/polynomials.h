// Minimax coefficients, lowest power first, from tools/fit_polynomials.py.
#pragma once

#include <array>

namespace gausskl::impl {

template <class T>
struct Polynomials;

// kAtanhTail: (2·atanh(s) − 2s)/s³ in powers of s², for |s| ≤ 1/5.
// kExpTail: (eᶻ − 1 − z)/z², for |z| ≤ ln(2)/2.
// kLooseExpTail: the same, for where only eᶻ itself must be within 8 ε.

template <>
struct Polynomials<float> {
  // Relative errors 7.0e-7, 1.2e-7 and 5.0e-6.
  static constexpr std::array<float, 3> kAtanhTail{0.666667136F, 0.399789753F, 0.299566687F};
  static constexpr std::array<float, 5> kExpTail{0.499999996F, 0.166665772F, 0.0416668536F,
                                                 0.00836316214F, 0.00139012941F};
  static constexpr std::array<float, 4> kLooseExpTail{0.499997499F, 0.166667743F, 0.041833716F,
                                                      0.00834127131F};
};

template <>
struct Polynomials<double> {
  // Relative errors 4.0e-15, 2.0e-16 and 1.4e-14.
  static constexpr std::array<double, 7> kAtanhTail{
      0.66666666666666941, 0.39999999999342706, 0.28571428833539703, 0.22222183088776296,
      0.1818459304150819,  0.15284133924195986, 0.1511450446931919};
  static constexpr std::array<double, 10> kExpTail{0.50000000000000011,    0.16666666666666644,
                                                   0.041666666666624219,   0.0083333333333562454,
                                                   0.0013888888917183246,  0.00019841269784581122,
                                                   2.4801521326534613e-05, 2.7557355541997818e-06,
                                                   2.7620079881784878e-07, 2.5068178233132336e-08};
  static constexpr std::array<double, 9> kLooseExpTail{
      0.49999999999999939,    0.16666666666648342,    0.041666666666814733,
      0.0083333333536997466,  0.0013888888837862608,  0.00019841208771131472,
      2.4801626974833032e-05, 2.7625102354371526e-06, 2.7576114260872027e-07};
};

}  // namespace gausskl::impl
