connector_sources += files(
  'alter.c',
  'apply.c',
  'copies.c',
  'inspect.c',
  'keys.c',
  'plan.c',
  'records.c',
  'relation.c',
  'send.c',
  'sink.c',
  'statements.c',
  'tables.c',
  'types.c',
  'verify.c',
  'window.c',
  'wire.c',
)
sink_types += 'postgres'
