connector_sources += files('sink.c')
sink_types += 'values'
