doctest_dep = dependency('doctest', required: extras['tests'], include_type: 'system')
if not (doctest_dep.found() and xsimd_dep.found())
  subdir_done()
endif

test_deps = [gausskl_dep, doctest_dep, xsimd_dep, eigen_dep, openmp_dep, dependency('threads')]
test_args = ['-DDOCTEST_CONFIG_SUPER_FAST_ASSERTS', '-ffp-contract=off']
# One test plays a host that links Highway itself. A cross build has only its headers.
if not meson.is_cross_build()
  test_deps += highway_dep
  test_args += '-DHAS_HIGHWAY_LIBRARY'
endif

test_main = static_library('test-main', 'main.cpp', dependencies: test_deps, override_options: ['optimization=0'])

# The second replaces the allocator, the third holds vector code of its own, and the last is all that
# ThreadSanitizer needs to build.
programs = {
  'gausskl-test': files(
    'api/arguments_test.cpp',
    'api/bad_arguments_test.cpp',
    'api/direct_test.cpp',
    'api/frozen_test.cpp',
    'api/layout_test.cpp',
    'api/overlap_test.cpp',
    'api/strides_test.cpp',
    'bank/layout_test.cpp',
    'bank/nearest_test.cpp',
    'bank/scores_test.cpp',
    'bank/untidy_test.cpp',
    'cases_test.cpp',
    'diagonal/accuracy_test.cpp',
    'diagonal/invalid_test.cpp',
    'diagonal/plan_test.cpp',
    'diagonal/rough_test.cpp',
    'embedding/half_test.cpp',
    'full/accuracy_test.cpp',
    'full/careful_test.cpp',
    'full/invalid_test.cpp',
    'full/properties_test.cpp',
    'gradient/full_test.cpp',
    'gradient/gradient_test.cpp',
    'gradient/hessian_test.cpp',
    'gradient/structure_test.cpp',
    'parallel/backoff_test.cpp',
    'parallel/threads_test.cpp',
    'real_data_test.cpp',
  ) + (eigen_dep.found() ? files('api/eigen_test.cpp') : []),
  'gausskl-memory-test': files('embedding/memory_test.cpp'),
  'gausskl-math-test': files('math/gaps_test.cpp'),
  'gausskl-guest-test': files('embedding/guest_test.cpp'),
}

# The promise about the stack is for optimised builds without sanitizers.
instrumented = get_option('b_sanitize') != 'none' or get_option('optimization') in ['0', 'g', 'plain']
isas = host_machine.cpu_family() == 'aarch64' ? ['neon'] : ['avx512', 'avx2', 'baseline']
foreach name, sources : programs
  program = executable(
    name,
    sources,
    dependencies: test_deps + (name == 'gausskl-math-test' ? [highway_headers] : []),
    include_directories: private_includes,
    link_whole: test_main,
    cpp_args: test_args,
    # Most of the time goes to compiling, and to quad-precision library calls.
    override_options: ['optimization=' + (instrumented ? '0' : 'g')],
  )
  foreach isa : isas
    test(
      name,
      program,
      suite: isa,
      args: instrumented ? ['--test-case-exclude=stack:*'] : [],
      env: {'GAUSSKL_ISA': isa, 'GAUSSKL_TEST_EXPECT_ISA': isa, 'OMP_NUM_THREADS': '3'},
      timeout: 1800,
    )
  endforeach
endforeach

# Run by hand: docs/full-covariance.md explains it.
executable(
  'search-full-guard',
  '../tools/search_full_guard.cpp',
  dependencies: [gausskl_dep, xsimd_dep],
  build_by_default: false,
)
