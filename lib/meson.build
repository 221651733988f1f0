highway_dep = dependency(
  'libhwy',
  version: '>=1.4',
  include_type: 'system',
  default_options: ['contrib=disabled', 'tests=disabled', 'examples=disabled', 'test_standalone=true'],
)
openmp_dep = dependency('openmp', required: get_option('openmp'))

# Only Highway's headers are used, so programs that link gausskl do not link Highway.
highway_headers = declare_dependency(
  dependencies: highway_dep.partial_dependency(compile_args: true, includes: true),
  compile_args: [
    '-DHWY_DISABLED_TARGETS=(~(HWY_AVX3|HWY_AVX2|HWY_SSE2|HWY_NEON_WITHOUT_AES|HWY_EMU128|HWY_SCALAR))',
    '-DHWY_DISABLE_PCLMUL_AES',
    '-DHWY_IS_DEBUG_BUILD=0',
  ],
)

# On x86, GCC does not interleave independent chains unless asked, and it packs neighbouring fields
# of the argument structs into wide loads that stall on the stores before them.
if cpp.get_id() == 'gcc'
  # On Arm that scheduling makes the kernels spill.
  on_x86 = host_machine.cpu_family() == 'x86_64'
  tuning = on_x86 ? ['-fschedule-insns', '-fsched-pressure'] : ['-fno-schedule-insns']
  tuning += '-fno-tree-slp-vectorize'
  # It also takes code after many checks for cold, and clears structs with the slow `rep stos`.
  tuning += '--param=hot-bb-frequency-fraction=1000000000'
  if on_x86
    tuning += '-mmemset-strategy=vector_loop:512:noalign,libcall:-1:noalign'
  endif
else
  tuning = ['-Wno-pass-failed']
endif

private_includes = include_directories('.')
sources = []
foreach folder : ['api', 'bank', 'core', 'diagonal', 'full', 'gradient', 'parallel']
  subdir(folder)
endforeach

# link/seal needs machine code, and cannot make a "unique" symbol local.
isolation_args = ['-fno-lto', '-fno-gnu-unique']
system_deps = openmp_dep.found() ? [openmp_dep, dependency('dl'), dependency('threads')] : []
gausskl_objects = static_library(
  'gausskl-objects',
  sources,
  include_directories: public_includes,
  dependencies: [highway_headers, openmp_dep],
  cpp_args: [
    '-DGAUSSKL_VERSION="@0@"'.format(meson.project_version()),
    # Results must not depend on where the compiler fuses, nor on a host project's fast-math.
    '-fno-fast-math',
    '-ffp-contract=off',
    '-fno-math-errno',
    # Lazy binding would save the vector registers deep in a small stack.
    '-fno-plt',
    # Callers' arrays may be misaligned, and Highway's unaligned loads take typed pointers.
    '-fno-sanitize=alignment',
    '-fno-exceptions',
    '-fno-rtti',
  ] + tuning + cpp.get_supported_arguments(isolation_args),
  gnu_symbol_visibility: 'inlineshidden',
  pic: true,
  # A host project's own standard may be older.
  override_options: {'cpp_std': 'c++23'},
)

subdir('link')
gausskl_lib = library(
  'gausskl',
  sealed_object,
  dependencies: system_deps,
  link_language: 'cpp',
  link_args: ['-Wl,--version-script=' + export_list],
  link_depends: export_list,
  version: meson.project_version(),
  install: true,
)

gausskl_dep = declare_dependency(link_with: gausskl_lib, include_directories: public_includes)
meson.override_dependency('gausskl', gausskl_dep)

install_subdir('../include/gausskl', install_dir: get_option('includedir'), install_tag: 'devel')

# What a C program needs beside the static library.
static_link_args = ['-lstdc++', '-lm'] + (openmp_dep.found() ? ['-fopenmp', '-ldl'] : [])
import('pkgconfig').generate(
  name: 'gausskl',
  description: 'KL divergence between Gaussians',
  libraries: ['-L${libdir}', '-lgausskl'],
  libraries_private: static_link_args,
)

subdir('cmake')
