// Minimax coefficients, lowest power first, from tools/fit_polynomials.py.
#pragma once

#include <array>
#include <cstddef>

namespace gausskl::impl {

template <class T>
struct Polynomials;

// kAtanhTail: (2·atanh(s) − 2s)/s³ in powers of s², for |s| ≤ 1/5.
// kWideAtanhTail: the same for |s| ≤ 1/3.
// kExpTail: (eᶻ − 1 − z)/z², for |z| ≤ ln(2)/2.
// kLooseExpTail: the same, for where only eᶻ itself must be within 8 ε.

template <>
struct Polynomials<float> {
  // Relative errors 7.0e-7, 4.0e-7, 1.2e-7 and 5.0e-6.
  static constexpr std::array<float, 3> kAtanhTail{0.666667136F, 0.399789753F, 0.299566687F};
  static constexpr std::array<float, 4> kWideAtanhTail{0.666666399F, 0.400076258F, 0.282350408F,
                                                       0.268610239F};
  static constexpr std::array<float, 5> kExpTail{0.499999996F, 0.166665772F, 0.0416668536F,
                                                 0.00836316214F, 0.00139012941F};
  static constexpr std::array<float, 4> kLooseExpTail{0.499997499F, 0.166667743F, 0.041833716F,
                                                      0.00834127131F};
};

template <>
struct Polynomials<double> {
  // Relative errors 4.0e-15, 1.2e-16, 2.0e-16 and 1.4e-14.
  static constexpr std::array<double, 7> kAtanhTail{
      0.66666666666666941, 0.39999999999342706, 0.28571428833539703, 0.22222183088776296,
      0.1818459304150819,  0.15284133924195986, 0.1511450446931919};
  static constexpr std::array<double, 10> kWideAtanhTail{
      0.66666666666666663,  0.40000000000014818, 0.2857142856705257,  0.22222222722643678,
      0.18181789193780246,  0.1538557638674066,  0.13314047388244427, 0.12001936719143365,
      0.087965829094818551, 0.16172372350084399};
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

// (eᶻ − 1)/z, for |z| ≤ ln(2)/(2·kSteps).
template <class T, size_t kSteps>
inline constexpr std::array<T, 0> kExpSlope{};
// Relative errors 8.5e-7, 9.8e-6 and 6.4e-16.
template <>
inline constexpr std::array kExpSlope<float, 8>{1.00000001F, 0.500058691F, 0.166666667F};
template <>
inline constexpr std::array kExpSlope<float, 32>{1.00000978F, 0.5F};
template <>
inline constexpr std::array kExpSlope<double, 16>{1.0000000000000007,    0.49999999999999889,
                                                  0.16666666664206181,   0.041666666673842313,
                                                  0.0083334730755701743, 0.0013888888903493691};

// 2^(j/32)
inline constexpr std::array<double, 32> kRootsOfTwo{1,
                                                    1.0218971486541166,
                                                    1.0442737824274138,
                                                    1.0671404006768237,
                                                    1.0905077326652577,
                                                    1.1143867425958924,
                                                    1.1387886347566916,
                                                    1.1637248587775775,
                                                    1.189207115002721,
                                                    1.215247359980469,
                                                    1.241857812073484,
                                                    1.2690509571917332,
                                                    1.2968395546510096,
                                                    1.3252366431597413,
                                                    1.3542555469368927,
                                                    1.383909881963832,
                                                    1.4142135623730951,
                                                    1.4451808069770467,
                                                    1.4768261459394993,
                                                    1.5091644275934228,
                                                    1.5422108254079407,
                                                    1.5759808451078865,
                                                    1.6104903319492543,
                                                    1.6457554781539649,
                                                    1.681792830507429,
                                                    1.7186192981224779,
                                                    1.7562521603732995,
                                                    1.7947090750031072,
                                                    1.8340080864093424,
                                                    1.8741676341103,
                                                    1.9152065613971474,
                                                    1.9571441241754002};

}  // namespace gausskl::impl
