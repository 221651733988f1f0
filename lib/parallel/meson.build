sources += files(
  'bank.cpp',
  'gradient.cpp',
  'paired.cpp',
  'scoring.cpp',
  'team.cpp',
)
