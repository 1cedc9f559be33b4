pipeline_sources = files()
pipeline_libraries = [transform_dep, connectors_dep, dependency('yaml-0.1'), dependency('sqlite3')]
subdir('views')

pipeline_dep = declare_dependency(
  link_with: pipeline_sources.length() > 0 ? static_library('pipeline', pipeline_sources, dependencies: pipeline_libraries) : [],
  dependencies: pipeline_libraries,
)
