connector_sources += files('sink.c', 'signature.c')
sink_types += 'http'
