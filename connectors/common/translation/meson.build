connector_sources += files('translation.c')
