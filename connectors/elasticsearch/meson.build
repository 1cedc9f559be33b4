connector_sources += files('documents.c', 'indexes.c', 'sink.c')
connector_libraries += dependency('libutf8proc')
sink_types += 'elasticsearch'
