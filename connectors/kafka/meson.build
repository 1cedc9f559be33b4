connector_sources += files(
  'admin.c',
  'client.c',
  'layout.c',
  'member.c',
  'offsets.c',
  'positions.c',
  'producer.c',
  'properties.c',
  'reader.c',
  'sink.c',
  'source.c',
  'subscription.c',
  'truncate.c',
)
connector_libraries += [dependency('rdkafka', version: '>=2.0.2'), dependency('libpcre2-8')]
source_types += 'kafka'
sink_types += 'kafka'

if get_option('b_sanitize') == 'thread'
  connector_sources += files('../../tests/kafka/c11_threads.c')
  connector_libraries += declare_dependency(link_args: '-Wl,--undefined=thrd_create')
endif
