if host_machine.cpu_family() == 'x86_64'
  isa_flags = {
    'baseline': [],
    'avx2': ['-march=haswell', '-mtune=skylake'],
    'avx512': ['-march=skylake-avx512', '-mprefer-vector-width=512'],
  }
else
  isa_flags = {'neon': []}
endif

# Fast-math is for compiling only: linking with it would turn on flush-to-zero for the whole process.
fast = ['-O3', '-ffast-math', '-fopenmp-simd']
fast_flags = {'gcc': fast + '-Ofast', 'clang': fast}
if host_machine.cpu_family() == 'x86_64'
  fast_flags += {'clang': fast + '-fveclib=libmvec'}
endif

# Each is a source, its flags, and those for one compiler. Every compiler builds them with fast-math.
fast_peers = {
  'loop': ['loop.cpp', ['-DPEER_NAME="loop -Ofast"'], {}],
  'xsimd': ['xsimd.cpp', [], {}],
  'eigen_arrays': ['eigen_arrays.cpp', [], {}],
  'eigen_matrices': ['eigen_matrices.cpp', ['-DPEER_EIGEN_DIMS=' + eigen_dims], {}],
  'eigen_panels': ['eigen_panels.cpp', [], {}],
  'row_loop': ['row_loop.cpp', [], {}],
  'product': ['product.cpp', [], {}],
}
foreach dim : get_option('unrolled_dims')
  tuning = {
    # Scheduling gains up to a third, until the spills outweigh it.
    'gcc': dim.to_int() < 16 ? ['-fschedule-insns', '-fsched-pressure'] : [],
    # Clang gives up on a loop with more than 250 addresses.
    'clang': dim.to_int() > 14 ? ['-mllvm', '-alias-set-saturation-threshold=100000'] : [],
  }
  fast_peers += {'cholesky_' + dim: ['cholesky_loop.cpp', ['-DPEER_DIM=' + dim], tuning]}
endforeach

# Meson has one C++ compiler a build, so the second is run as a plain command.
compilers = {cpp.get_id(): cpp.version()}
second = get_option('peer_compiler')
if second != 'none' and not meson.is_cross_build()
  names = cpp.get_id() == 'gcc' ? ['clang++-22', 'clang++'] : ['g++']
  second_cpp = find_program(second == 'auto' ? names : second, required: second != 'auto', version: cpp.get_id() == 'gcc' ? '>=22' : '>=16')
  if second_cpp.found()
    second_id = run_command(second_cpp, '--version', check: true).stdout().contains('clang') ? 'clang' : 'gcc'
    assert(second_id != cpp.get_id(), 'peer_compiler is Clang for a GCC build, and GCC for a Clang one')
    compilers += {second_id: second_cpp.version()}
    ccache = find_program('ccache', required: false)
    second_command = (ccache.found() ? [ccache] : []) + [second_cpp, '-std=c++23', '-DNDEBUG', '-fPIC', '-w']
    foreach folder : [
      xsimd_dep.get_variable(pkgconfig: 'includedir', cmake: 'xsimd_INCLUDE_DIRS', internal: 'includedir'),
      eigen_dep.get_variable(pkgconfig: 'prefix', default_value: '/usr') / 'include/eigen3',
    ]
      # Naming the system's own folder would hide the standard library's wrappers of its headers.
      second_command += folder == '/usr/include' ? [] : ['-isystem', folder]
    endforeach
  endif
endif

# The baseline comes first, so that the linker keeps its copy of any standard inline function.
peer_libs = []
foreach isa, flags : isa_flags
  if isa not in get_option('bench_isas')
    continue
  endif
  foreach id, version : compilers
    peers = {}
    foreach name, peer : fast_peers
      peers += {name: [peer[0], fast_flags[id] + peer[1] + peer[2].get(id, [])]}
    endforeach
    if id == cpp.get_id()
      peers += {
        'textbook': ['loop.cpp', ['-O2', '-DPEER_NAME="loop -O2"']],
        'expert': ['expert.cpp', ['-O3', '-ffp-contract=fast', '-DHWY_COMPILE_ONLY_STATIC']],
      }
    endif

    foreach name, peer : peers
      target = f'@isa@-@id@-@name@'
      arguments = flags + peer[1] + peer_args + [f'-DPEER_ISA="@isa@"', f'-DPEER_COMPILER="@id@"']
      # Renaming these namespaces keeps each build's templates apart.
      arguments += [f'-DEigen=Eigen_@isa@_@id@', f'-Dxsimd=xsimd_@isa@_@id@']
      source = peer[0]
      if id != cpp.get_id()
        source = custom_target(
          input: source,
          output: target + '.o',
          depfile: target + '.d',
          command: second_command + arguments + ['-MD', '-MF', '@DEPFILE@', '-c', '@INPUT@', '-o', '@OUTPUT@'],
        )
      endif
      peer_libs += static_library(
        target,
        source,
        dependencies: [xsimd_dep, eigen_dep] + (name == 'expert' ? [highway_headers] : []),
        cpp_args: arguments,
        override_options: ['warning_level=0'],
      )
    endforeach
  endforeach
endforeach
