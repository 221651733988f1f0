sources += files(
  'careful.cpp',
  'diagonal.cpp',
  'full.cpp',
)
