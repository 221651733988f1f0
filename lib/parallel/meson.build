sources += files(
  'bank.cpp',
  'gradient.cpp',
  'paired.cpp',
  'scoring.cpp',
  'team.cpp',
)
if openmp_dep.found()
  sources += files('process.cpp')
endif
