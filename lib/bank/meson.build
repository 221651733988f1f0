sources += files(
  'features.cpp',
  'frame.cpp',
  'scores.cpp',
  'search.cpp',
)
