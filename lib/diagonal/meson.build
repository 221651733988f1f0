sources += files(
  'careful.cpp',
  'kernels.cpp',
  'validity.cpp',
)
