python = import('python').find_installation(pure: false)

locate = 'import nanobind, numpy; print(nanobind.include_dir(), nanobind.source_dir(), numpy.get_include(), sep="\\n")'
folders = run_command(python, '-c', locate, check: true).stdout().strip().split('\n')
binding_args = ['-fno-strict-aliasing', '-DNB_COMPACT_ASSERTIONS']
foreach folder : [folders[0], folders[0] / '../ext/robin_map/include', folders[2]]
  binding_args += '-isystem' + folder
endforeach

nanobind_lib = static_library(
  'nanobind',
  folders[1] / 'nb_combined.cpp',
  cpp_args: binding_args,
  dependencies: python.dependency(),
  gnu_symbol_visibility: 'hidden',
  override_options: ['warning_level=0'],
)

# Hiding its symbols keeps this copy of gausskl from meeting another in the same process.
python.extension_module(
  '_core',
  files(
    'arrays.cpp',
    'calls.cpp',
    'gradient.cpp',
    'layout.cpp',
    'module.cpp',
    'operands.cpp',
    'paired.cpp',
    'scoring.cpp',
  ),
  cpp_args: binding_args,
  link_args: ['-Wl,--exclude-libs,ALL'],
  link_with: nanobind_lib,
  dependencies: gausskl_dep,
  subdir: 'gausskl',
  install: true,
)

python.install_sources(
  files(
    'gausskl/__init__.py',
    'gausskl/_arrays.py',
    'gausskl/_core.pyi',
    'gausskl/_functions.py',
    'gausskl/_gaussians.py',
    'gausskl/_torch_autograd.py',
    'gausskl/_torch_operands.py',
    'gausskl/_torch_operators.py',
    'gausskl/_torch_registry.py',
    'gausskl/_torch_stock.py',
    'gausskl/py.typed',
    'gausskl/torch.py',
  ),
  subdir: 'gausskl',
)
