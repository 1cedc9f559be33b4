if not mariadb.found()
  subdir_done()
endif

executable('test_gtids', 'test_gtids.c', dependencies: connectors_dep)

# tests/fuzz/binlog.sh links this entry with libFuzzer. Here it runs on its seeds and on what it has found.
executable(
  'test_fuzz_binlog',
  '../formats/test_fuzz_inputs.c',
  '../fuzz/binlog.c',
  c_args: '-DINPUTS="@0@"'.format(meson.current_source_dir() / '../fuzz/binlog'),
  dependencies: connectors_dep,
)
