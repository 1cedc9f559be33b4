connector_sources += files('cutover.c', 'rename.c')
