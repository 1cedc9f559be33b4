pipeline_sources += files('apply.c', 'cache.c', 'prepare.c', 'run.c', 'state.c', 'status.c', 'views.c')
