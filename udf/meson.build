udf_sources = files()
udf_libraries = [core_dep]
subdir('hosts')

udf_dep = declare_dependency(
  sources: [],
  link_with: udf_sources.length() > 0 ? static_library('udf', udf_sources, dependencies: udf_libraries) : [],
  dependencies: udf_libraries,
)
