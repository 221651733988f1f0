sources += files(
  'bank.cpp',
  'budget.cpp',
  'describer.cpp',
  'frame.cpp',
  'scores.cpp',
  'search.cpp',
  'top_k.cpp',
  'views.cpp',
)
