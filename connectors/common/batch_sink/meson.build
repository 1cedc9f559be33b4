connector_sources += files('batch_sink.c', 'chunk.c', 'delivery.c', 'journal.c')
