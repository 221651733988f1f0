sources += files(
  'direct.cpp',
  'exact_loops.cpp',
  'mend.cpp',
  'rough_loops.cpp',
  'staged.cpp',
  'term_loops.cpp',
  'terms.cpp',
  'validity.cpp',
  'values.cpp',
)
