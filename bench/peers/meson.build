if host_machine.cpu_family() == 'x86_64'
  isa_flags = {
    'baseline': [],
    'avx2': ['-march=haswell', '-mtune=skylake'],
    'avx512': ['-march=skylake-avx512', '-mprefer-vector-width=512'],
  }
else
  isa_flags = {'baseline': []}
endif

# -Ofast is for compiling only: linking with it would turn on flush-to-zero for the whole process.
fast = ['-Ofast'] + cpp.get_supported_arguments('-fveclib=libmvec')
peer_sets = {
  'textbook': [['loop.cpp'], ['-O2', '-DPEER_NAME=textbook_peer']],
  'fast': [
    ['loop.cpp', 'xsimd.cpp', 'eigen_arrays.cpp', 'eigen_matrices.cpp', 'cholesky_loop.cpp', 'product.cpp'],
    fast + ['-DPEER_NAME=fast_math_peer', '-DPEER_EIGEN_DIMS=' + eigen_dims],
  ],
  'expert': [['expert.cpp'], ['-O3', '-ffp-contract=fast', '-DHWY_COMPILE_ONLY_STATIC']],
}

# The baseline comes first, so that the linker keeps its copy of any standard inline function.
peer_libs = []
foreach isa, flags : isa_flags
  foreach name, set : peer_sets
    peer_libs += static_library(
      'peers-@0@-@1@'.format(name, isa),
      set[0],
      include_directories: [public_includes, private_includes],
      dependencies: [highway_headers, xsimd_dep, eigen_dep],
      # Renaming these namespaces keeps each instruction set's templates apart.
      cpp_args: flags + set[1] + peer_args + ['-DPEER_ISA=' + isa, '-DEigen=Eigen_' + isa, '-Dxsimd=xsimd_' + isa],
      override_options: ['warning_level=0'],
    )
  endforeach
endforeach
