# How the library meets its host at link time. Both libraries are made from sealed_object.
export_list = meson.current_source_dir() / 'gausskl.map'

binutils = []
foreach tool : ['ld', 'objcopy']
  query = [cpp.cmd_array(), get_option('cpp_args'), '-print-prog-name=' + tool]
  binutils += find_program(run_command(query, check: true).stdout().strip())
endforeach

sealed_object = custom_target(
  input: gausskl_objects,
  output: 'gausskl.o',
  command: [find_program('seal'), binutils, '@INPUT@', '@OUTPUT@'],
)
