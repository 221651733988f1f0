sources += files(
  'diagonal.cpp',
  'full.cpp',
  'hessian.cpp',
  'strided_sums.cpp',
)
