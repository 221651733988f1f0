project('xsimd', version: '14.2.0')

xsimd_dep = declare_dependency(include_directories: 'include', variables: {'includedir': meson.current_source_dir() / 'include'})
