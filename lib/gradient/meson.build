sources += files(
  'diagonal.cpp',
  'full.cpp',
)
