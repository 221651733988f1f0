sources += files(
  'exact_loops.cpp',
  'guarded.cpp',
  'one_pair.cpp',
  'rough_loops.cpp',
  'term_loops.cpp',
  'terms.cpp',
  'validity.cpp',
  'values.cpp',
)
