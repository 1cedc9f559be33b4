connector_sources += files('field.c', 'generate.c', 'source.c')
source_types += 'datagen'
