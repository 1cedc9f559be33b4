core_sources = files(
  'arena.c',
  'base.c',
  'batch.c',
  'buffer.c',
  'error.c',
  'failpoint.c',
  'log.c',
  'map.c',
  'metric.c',
  'nearest.c',
  'node.c',
  'option.c',
  'pattern.c',
  'position.c',
  'secret.c',
  'table.c',
  'table_json.c',
  'type.c',
  'type_name.c',
)
core_libraries = [
  cc.find_library('m'),
  dependency('threads'),
  dependency('jansson'),
  dependency('libpcre2-8'),
  dependency('libxxhash'),
]

core_dep = declare_dependency(
  link_with: static_library('core', core_sources, include_directories: root, dependencies: core_libraries),
  include_directories: root,
  dependencies: core_libraries,
)
