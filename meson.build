project(
  'tailrace',
  ['c', 'cpp'],
  version: '0.2.0',
  license: 'Apache-2.0',
  meson_version: '>=1.0',
  default_options: ['c_std=gnu17', 'cpp_std=c++17', 'warning_level=2', 'buildtype=release'],
)

cc = meson.get_compiler('c')
add_project_arguments(
  '-D_GNU_SOURCE',
  '-DTR_VERSION="@0@"'.format(meson.project_version()),
  '-fvisibility=hidden',
  language: ['c', 'cpp'],
)
add_project_arguments(
  '-Wshadow',
  '-Wvla',
  '-Wstrict-prototypes',
  '-Wmissing-prototypes',
  '-Wformat-security',
  '-Wno-missing-field-initializers',
  '-Wno-format-truncation',
  language: 'c',
)
if get_option('assertions')
  add_project_arguments('-DTR_ASSERTIONS', language: 'c')
endif
if get_option('failpoints')
  add_project_arguments('-DTR_FAILPOINTS', language: 'c')
endif

# Each layer declares NAME_dep, which brings the layers under it along.
root = include_directories('.')
subdir('core')
subdir('udf')
subdir('transform')
subdir('connectors')
subdir('pipeline')
subdir('daemon')

tailrace = executable('tailrace', daemon_main, dependencies: daemon_dep, install: true)

subdir('examples')
subdir('packaging')
subdir('tests')
