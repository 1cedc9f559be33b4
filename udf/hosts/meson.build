udf_sources += files('hosted.c', 'instance.c', 'jars.c', 'java.c', 'pool.c', 'process.c', 'python.c', 'stored_entries.c', 'wire.c')

hosts_directory = get_option('datadir') / 'tailrace' / 'hosts'
udf_libraries += dependency('libzip')

configure_file(
  output: 'places.h',
  configuration: {
    'TR_HOSTS_DIRECTORY': '"@0@"'.format(get_option('prefix') / hosts_directory),
    'TR_HOSTS_FROM_BINARY': '"@0@"'.format('..' / hosts_directory),
  },
)

subdir('java')
subdir('python')
