udf_sources = files(
  'async.c',
  'cache.c',
  'check.c',
  'entries.c',
  'function.c',
  'guard.c',
  'library.c',
  'models/answers.c',
  'models/ask.c',
  'models/models.c',
  'models/openai.c',
  'native.c',
  'native_services.c',
  'pack.c',
  'private_copy.c',
  'registry.c',
  'scaffold.c',
  'signature.c',
)
udf_libraries = [core_dep]
udf_directory = get_option('prefix') / get_option('libdir') / 'tailrace' / 'udf'
subdir('hosts')
subdir('include/tailrace')

template_files = files(
  '../examples/udf/template/Makefile',
  '../examples/java/template/Makefile',
  '../examples/java/template/pom.xml',
)
foreach kind : ['scalar', 'table', 'aggregate', 'table-aggregate', 'async']
  foreach folder, extension : {'udf': '.c', 'java': '.java', 'python': '.py'}
    template_files += files('../examples' / folder / 'template' / kind + extension)
  endforeach
endforeach
udf_templates = custom_target(
  output: 'templates.c',
  input: [template_files, udf_header],
  command: [find_program('python3'), files('embed.py'), '@INPUT@'],
  capture: true,
)

udf_dep = declare_dependency(
  link_with: static_library(
    'udf',
    udf_sources,
    udf_templates,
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
