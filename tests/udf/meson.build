executable('test_signatures', 'test_signatures.c', dependencies: udf_dep)
executable('test_pack', 'test_pack.c', dependencies: udf_dep)

# Built on the header of the first release, and on nothing else, so every test that uses it shows that old libraries load.
shared_module(
  'probe',
  ['probe.c', 'probe_async.c'],
  name_prefix: '',
  include_directories: 'released/0.1',
  dependencies: dependency('threads'),
)
