is_static = get_option('default_library') == 'static'
prefix = get_option('prefix')
cmake_values = {
  'VERSION': meson.project_version(),
  'MAJOR': meson.project_version().split('.')[0],
  'KIND': is_static ? 'STATIC' : 'SHARED',
  'FILE': is_static ? 'libgausskl.a' : 'libgausskl.so.' + meson.project_version(),
  'LINK_ARGS': is_static ? ';'.join(static_link_args) : '',
  'INCLUDES_FROM_LIBDIR': import('fs').relative_to(prefix / get_option('includedir'), prefix / get_option('libdir')),
}
foreach name : ['gausskl-config.cmake', 'gausskl-config-version.cmake']
  configure_file(
    input: name + '.in',
    output: name,
    configuration: cmake_values,
    format: 'cmake@',
    install_dir: get_option('libdir') / 'cmake/gausskl',
    install_tag: 'devel',
  )
endforeach
