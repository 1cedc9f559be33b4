daemon_main = files(
  'check.c',
  'command.c',
  'endpoint.c',
  'expressions.c',
  'init.c',
  'main.c',
  'report.c',
  'scaffold.c',
  'service.c',
  'status.c',
  'supervise.c',
  'upkeep.c',
  'url.c',
  'usage.c',
  'verify.c',
)
data_directory = get_option('prefix') / get_option('datadir') / 'tailrace'
daemon_dep = declare_dependency(
  compile_args: '-DTR_SCHEMA_PATH="@0@"'.format(data_directory / 'pipeline.schema.json'),
  dependencies: [pipeline_dep, dependency('libmicrohttpd'), dependency('libsystemd')],
)
