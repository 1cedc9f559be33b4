connector_sources += files(
  'admin.c',
  'bookmark.c',
  'client.c',
  'continuity.c',
  'expansion.c',
  'group.c',
  'layout.c',
  'member.c',
  'metadata.c',
  'offsets.c',
  'outbox.c',
  'positions.c',
  'producer.c',
  'properties.c',
  'reader.c',
  'records.c',
  'rewind.c',
  'sink.c',
  'source.c',
  'subscription.c',
  'topics.c',
  'truncate.c',
  'witness.c',
)
connector_libraries += [dependency('rdkafka', version: '>=2.0.2'), dependency('libpcre2-8')]
connector_libraries += [dependency('zlib'), dependency('liblz4'), dependency('libzstd'), dependency('dl')]
source_types += 'kafka'
sink_types += 'kafka'

if get_option('b_sanitize') == 'thread'
  connector_sources += files('../../tests/kafka/c11_threads.c')
  connector_libraries += declare_dependency(link_args: '-Wl,--undefined=thrd_create')
endif
