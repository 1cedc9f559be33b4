libpq = dependency('libpq')
connector_libraries += libpq
subdir('source')
subdir('sink')
