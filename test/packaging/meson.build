project('consumer', 'c', 'cpp', default_options: ['c_std=c99', 'cpp_std=c++20', 'cpp_eh=none', 'cpp_rtti=false'])

gausskl = dependency('gausskl', fallback: 'gausskl')
executable('from_c', 'consumer.c', dependencies: gausskl)
executable('from_cpp', 'consumer.cpp', dependencies: gausskl)
executable('from_fast_math', 'fast_math.cpp', dependencies: gausskl, cpp_args: '-ffast-math')
