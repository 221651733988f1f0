sources += files(
  'careful.cpp',
  'equilibrate.cpp',
  'kernels.cpp',
  'pass_double.cpp',
  'pass_float.cpp',
)
