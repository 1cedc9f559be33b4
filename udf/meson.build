udf_sources = files(
  'async.c',
  'cache.c',
  'check.c',
  'function.c',
  'guard.c',
  'library.c',
  'native.c',
  'pack.c',
  'registry.c',
  'signature.c',
)
udf_libraries = [core_dep]
udf_directory = get_option('prefix') / get_option('libdir') / 'tailrace' / 'udf'
subdir('hosts')
subdir('include/tailrace')

udf_dep = declare_dependency(
  link_with: static_library(
    'udf',
    udf_sources,
    c_args: '-DTR_UDF_DIRECTORY="@0@"'.format(udf_directory),
    dependencies: udf_libraries,
  ),
  dependencies: udf_libraries,
)

# All that a function library needs: <tailrace/udf.h>, and no other file of the project.
udf_header_dep = declare_dependency(sources: udf_header, include_directories: 'include')

import('pkgconfig').generate(
  name: 'tailrace',
  description: 'The header for user-defined functions of tailrace',
  variables: {'udfdir': udf_directory},
)
