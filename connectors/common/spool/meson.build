connector_sources += files('spool.c')
