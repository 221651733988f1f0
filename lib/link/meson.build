# How the library meets its host at link time.
export_list = meson.current_source_dir() / 'gausskl.map'
library_link_args = ['-Wl,--version-script=' + export_list]
isolation_args = []
