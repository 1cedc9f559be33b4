libpq = dependency('libpq')
connector_libraries += [libpq, dependency('threads')]
connector_sources += files('connect.c', 'connection.c')
subdir('source')
subdir('sink')
subdir('cutover')
