connector_sources += files('fingerprint.c', 'lines.c', 'output.c', 'sink.c', 'source.c')
source_types += 'file'
sink_types += ['file', 'stdout']
