connector_sources += files('database.c', 'merging.c', 'staging.c')
