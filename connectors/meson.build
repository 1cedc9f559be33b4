# Each folder adds to these. A name N in the last two stands for `tr_N_source` or `tr_N_sink`.
connector_sources = files('connectors.c')
connector_libraries = [core_dep]
source_types = []
sink_types = []

foreach folder : ['formats', 'common/spool', 'common/snapshot', 'common/translation', 'common/sql_sink', 'common/batch_sink', 'postgres', 'mysql', 'kafka', 'file', 'datagen', 'sqlite', 'clickhouse', 'elasticsearch', 'redis', 'http', 'values']
  subdir(folder)
endforeach

types = configuration_data()
foreach macro, names : {'TR_EACH_SOURCE(X)': source_types, 'TR_EACH_SINK(X)': sink_types}
  calls = ''
  foreach name : names
    calls += 'X(@0@) '.format(name)
  endforeach
  types.set(macro, calls)
endforeach
configure_file(output: 'types.h', configuration: types)

connectors_dep = declare_dependency(
  link_with: static_library('connectors', connector_sources, dependencies: connector_libraries),
  dependencies: connector_libraries,
)
