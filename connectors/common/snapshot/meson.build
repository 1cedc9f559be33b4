connector_sources += files('chunk.c', 'copier.c', 'progress.c', 'splice.c')
