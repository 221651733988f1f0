sources += files(
  'bank.cpp',
  'budget.cpp',
  'describer.cpp',
  'frame.cpp',
  'scores.cpp',
  'search.cpp',
  'views.cpp',
)
