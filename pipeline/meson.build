pipeline_sources = files(
  'coverage.c',
  'dead_letter.c',
  'definition.c',
  'delivery.c',
  'directory.c',
  'document.c',
  'evolve.c',
  'fit.c',
  'keys.c',
  'ledger.c',
  'log_readers.c',
  'outline.c',
  'plan.c',
  'policy.c',
  'queue.c',
  'reader.c',
  'record.c',
  'request.c',
  'route.c',
  'run.c',
  'session.c',
  'store.c',
  'verify.c',
  'withheld.c',
  'worker.c',
  'writer.c',
)
pipeline_libraries = [transform_dep, connectors_dep, dependency('yaml-0.1'), dependency('sqlite3')]
subdir('views')

pipeline_dep = declare_dependency(
  link_with: static_library('pipeline', pipeline_sources, dependencies: pipeline_libraries),
  dependencies: pipeline_libraries,
)
