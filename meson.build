project(
  'gausskl',
  'cpp',
  version: '0.1.0',
  license: 'MIT',
  license_files: 'LICENSE',
  meson_version: '>=1.12',
  default_options: ['cpp_std=c++23', 'buildtype=release', 'b_ndebug=if-release', 'warning_level=2', 'default_library=both'],
)

cpp = meson.get_compiler('cpp')
# conda-forge's cross compilers are a release behind.
oldest = {'gcc': meson.is_cross_build() ? '15' : '16', 'clang': '22'}
if cpp.version().version_compare('<' + oldest.get(cpp.get_id(), '0'))
  error('gausskl is built by GCC 16 or Clang 22, or a later one. This is', cpp.get_id(), cpp.version())
endif
public_includes = include_directories('include')

subdir('lib')

# A host that builds gausskl as a subproject gets the library alone, unless it asks for more.
extras = {}
foreach name : ['examples', 'tests', 'bench', 'onnxruntime']
  extras += {name: get_option(name).disable_auto_if(meson.is_subproject())}
endforeach

eigen_dep = dependency('eigen3', required: false, include_type: 'system')
if extras['tests'].allowed() or extras['bench'].allowed()
  xsimd_dep = dependency(
    'xsimd',
    version: '>=14.2',
    required: extras['tests'].enabled() or extras['bench'].enabled(),
    include_type: 'system',
  )
endif

if extras['examples'].allowed()
  subdir('examples')
endif
if extras['tests'].allowed()
  subdir('test')
endif
if extras['bench'].allowed()
  subdir('bench')
endif
if extras['onnxruntime'].allowed()
  subdir('bindings/onnxruntime')
endif
if get_option('python')
  subdir('bindings/python')
endif
