connector_sources += files('sink.c', 'tables.c', 'values.c')
sink_types += 'clickhouse'
