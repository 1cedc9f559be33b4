executable('option_tables', 'option_tables.c', dependencies: pipeline_dep)
