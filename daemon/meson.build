daemon_main = files(
  'cli/check.c',
  'cli/command.c',
  'cli/cutover.c',
  'cli/expressions.c',
  'cli/init.c',
  'cli/reload.c',
  'cli/scaffold.c',
  'cli/service.c',
  'cli/status.c',
  'cli/status_text.c',
  'cli/supervise.c',
  'cli/upkeep.c',
  'cli/url.c',
  'cli/usage.c',
  'cli/verify.c',
  'main.c',
  'service/edition.c',
  'service/endpoint.c',
  'service/gauges.c',
  'service/reload_request.c',
  'service/report.c',
)
data_directory = get_option('prefix') / get_option('datadir') / 'tailrace'
daemon_dep = declare_dependency(
  compile_args: '-DTR_SCHEMA_PATH="@0@"'.format(data_directory / 'pipeline.schema.json'),
  dependencies: [pipeline_dep, dependency('libmicrohttpd'), dependency('libsystemd')],
)
