sources += files(
  'batch.cpp',
  'isa.cpp',
)
