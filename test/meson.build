doctest_dep = dependency('doctest', required: extras['tests'], include_type: 'system')
if not (doctest_dep.found() and xsimd_dep.found())
  subdir_done()
endif

tests = executable(
  'gausskl-test',
  files(
    'api/arguments_test.cpp',
    'api/layout_test.cpp',
    'bank/nearest_test.cpp',
    'bank/scores_test.cpp',
    'cases_test.cpp',
    'diagonal/accuracy_test.cpp',
    'diagonal/invalid_test.cpp',
    'full/accuracy_test.cpp',
    'full/invalid_test.cpp',
    'full/properties_test.cpp',
    'main.cpp',
    'parallel/threads_test.cpp',
  ),
  dependencies: [gausskl_dep, doctest_dep, xsimd_dep, dependency('threads')],
  cpp_args: ['-DDOCTEST_CONFIG_SUPER_FAST_ASSERTS'],
  override_options: ['optimization=1'],
)

isas = host_machine.cpu_family() == 'aarch64' ? ['neon'] : ['avx512', 'avx2', 'baseline']
foreach isa : isas
  test(
    isa,
    tests,
    env: {'GAUSSKL_ISA': isa, 'GAUSSKL_TEST_EXPECT_ISA': isa, 'OMP_NUM_THREADS': '3'},
    timeout: 900,
  )
endforeach
