sources += files(
  'arguments.cpp',
  'gradient.cpp',
  'messages.cpp',
  'paired.cpp',
  'scoring.cpp',
)
