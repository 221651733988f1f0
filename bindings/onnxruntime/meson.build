# Only the headers are needed: the runtime hands its functions to the library when it loads it.
prefix = get_option('onnxruntime_prefix')
onnxruntime_args = []
foreach folder : ['include', 'include/onnxruntime', 'include/onnxruntime/core/session']
  onnxruntime_args += '-isystem' + prefix / folder
endforeach
if cpp.has_header('onnxruntime_c_api.h', args: onnxruntime_args, required: extras['onnxruntime'])
  shared_module(
    'gausskl_onnxruntime',
    'custom_ops.cpp',
    cpp_args: onnxruntime_args,
    dependencies: gausskl_dep,
    gnu_symbol_visibility: 'hidden',
    install: true,
    install_rpath: '$ORIGIN',
    install_tag: 'onnxruntime',
  )
endif
