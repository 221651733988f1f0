sources += files(
  'arguments.cpp',
  'direct.cpp',
  'gradient.cpp',
  'messages.cpp',
  'paired.cpp',
  'scoring.cpp',
)
