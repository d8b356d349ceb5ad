project(
  'liteshield',
  'c',
  version: '0.1.0',
  meson_version: '>=1.3',
  default_options: ['c_std=c17', 'buildtype=release', 'python.bytecompile=-1'],
)

if host_machine.system() != 'linux' or host_machine.cpu_family() != 'x86_64'
  error('LiteShield runs on x86-64 Linux only')
endif

# No part is an extension module, so one wheel serves every Python.
python = import('python').find_installation(pure: true, modules: ['jinja2', 'ruamel.yaml'])
package_dir = python.get_install_dir() / 'liteshield'
native_dir = package_dir / '_native'
data_dir = package_dir / '_data'
catalogue = files('policies/syscalls.yaml')

# Python leaves its bytecode beside the sources of a checkout. None of that belongs in a wheel.
folders = run_command('find', meson.project_source_root() / 'liteshield', '-type', 'd', '-printf', '%P\n', check: true)
bytecode = []
foreach folder : folders.stdout().split('\n')
  bytecode += folder / '__pycache__'
endforeach
install_subdir('liteshield', install_dir: python.get_install_dir(), exclude_directories: bytecode)
install_subdir('policies/presets', install_dir: data_dir)
install_subdir('native/include', install_dir: data_dir)
install_subdir('policies/hosts', install_dir: data_dir)
install_data('templates/compose.service.j2', install_dir: data_dir)

# Every launch reads the catalogue, and JSON loads some 300 times faster than YAML.
foreach name : ['syscalls', 'host_engine', 'plan_records', 'toolchains']
  custom_target(
    input: 'policies' / name + '.yaml',
    output: name + '.json',
    command: [python, files('scripts/yaml_to_json.py'), '@INPUT@', '@OUTPUT@'],
    install: true,
    install_dir: data_dir,
  )
endforeach

# Prepended, because pip passes the build's requirements in the same variable.
with_sources = environment()
with_sources.prepend('PYTHONPATH', meson.project_source_root())
foreach name : ['base', 'container', 'go', 'java', 'node', 'python', 'rust']
  custom_target(
    input: 'policies/presets' / name + '.yaml',
    output: name + '.preset.json',
    command: [python, '-B', files('scripts/store_preset.py'), '@INPUT@', '@OUTPUT@'],
    env: with_sources,
    depend_files: files('liteshield/policy/document.py', 'liteshield/policy/stored_tree.py'),
    install: true,
    install_dir: data_dir,
  )
endforeach

subdir('templates')
subdir('runtime')
subdir('native')
subdir('runtime/kvm')
