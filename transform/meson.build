transform_sources = files()
transform_libraries = [udf_dep]
subdir('builtins')
subdir('view')

transform_dep = declare_dependency(
  link_with: transform_sources.length() > 0 ? static_library('transform', transform_sources, dependencies: transform_libraries) : [],
  dependencies: transform_libraries,
)
