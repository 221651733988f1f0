sources += files(
  'careful.cpp',
  'kernels.cpp',
  'pass_double.cpp',
  'pass_float.cpp',
  'screen.cpp',
)
