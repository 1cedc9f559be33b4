daemon_main = files(
  'check.c',
  'command.c',
  'endpoint.c',
  'expressions.c',
  'main.c',
  'report.c',
  'service.c',
  'status.c',
  'supervise.c',
  'upkeep.c',
  'usage.c',
)
daemon_dep = [pipeline_dep, dependency('libmicrohttpd'), dependency('libsystemd')]
