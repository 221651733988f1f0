benchmark_dep = dependency('benchmark', version: '>=1.7', required: extras['bench'], include_type: 'system')
if not (benchmark_dep.found() and xsimd_dep.found() and eigen_dep.found())
  assert(not extras['bench'].enabled(), 'gausskl-bench needs Eigen')
  subdir_done()
endif

eigen_dims = ','.join(get_option('eigen_dims'))
assert(eigen_dims != '', 'eigen_dims needs at least one dim')
peer_args = get_option('peer_args')
subdir('peers')
assert(peer_libs.length() > 0, 'bench_isas needs an instruction set of this architecture')

compiler = '@0@ @1@'.format(cpp.get_id(), cpp.version())
if compilers.keys().length() > 1
  compiler += ', and @0@ @1@ too for peers'.format(second_id, compilers[second_id])
endif
if peer_args.length() > 0
  compiler += ', peers with ' + ' '.join(peer_args)
endif
libraries = 'Highway @0@, xsimd @1@, Eigen @2@ (fixed dims @3@), Google Benchmark @4@'.format(
  highway_dep.version(),
  xsimd_dep.version(),
  eigen_dep.version(),
  eigen_dims,
  benchmark_dep.version(),
)

# It holds the library's own objects, so that one process can run every instruction set.
executable(
  'gausskl-bench',
  files(
    'flags.cpp',
    'inputs.cpp',
    'main.cpp',
    'paired_trial.cpp',
    'peer_list.cpp',
    'scoring_trial.cpp',
    'table.cpp',
    'trial.cpp',
    'workloads.cpp',
  ),
  objects: gausskl_objects.extract_all_objects(recursive: true),
  include_directories: [public_includes, private_includes, include_directories('../test')],
  dependencies: [benchmark_dep, system_deps, cpp.find_library('mvec', required: false)],
  link_whole: peer_libs,
  cpp_args: [
    '-DBENCH_COMPILER="@0@"'.format(compiler),
    '-DBENCH_LIBRARIES="@0@"'.format(libraries),
  ],
  override_options: ['optimization=2'],
  install: true,
  install_tag: 'bin',
)
