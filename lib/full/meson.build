sources += files(
  'careful.cpp',
  'kernels.cpp',
  'pass_double.cpp',
  'pass_float.cpp',
  'screen.cpp',
  'small/double.cpp',
  'small/float.cpp',
)
