example_functions = shared_module(
  'tailrace.examples',
  ['bag.c', 'concat_agg.c', 'examples.c', 'scalar.c', 'split.c', 'top_n.c', 'weighted_avg.c'],
  name_prefix: '',
  dependencies: udf_header_dep,
  install: true,
  install_dir: udf_directory,
)

shared_module(
  'tailrace.lookup',
  'lookup.c',
  name_prefix: '',
  dependencies: [udf_header_dep, dependency('libpq'), dependency('threads')],
  install: true,
  install_dir: udf_directory,
)

# What `tailrace udf new` starts from, compiled here only so that it is held to the project's warnings.
foreach kind : ['scalar', 'table', 'aggregate', 'table-aggregate', 'async']
  static_library('template-' + kind, 'template' / kind + '.c', dependencies: udf_header_dep)
endforeach
