connector_sources += files(
  'batch_sink.c',
  'bundle.c',
  'delivery.c',
  'journal.c',
  'reshape.c',
  'rows.c',
  'sweeps.c',
  'table_sink.c',
  'verify.c',
)
