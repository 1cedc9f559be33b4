connector_sources += files(
  'aliases.c',
  'avro/compile.c',
  'avro/container.c',
  'avro/read.c',
  'avro/write.c',
  'binary/codec.c',
  'binary/layout.c',
  'binary/reader.c',
  'binary/registry.c',
  'binary/tree.c',
  'binary/writer.c',
  'connect_read.c',
  'connect_write.c',
  'debezium_types.c',
  'declared.c',
  'decoder.c',
  'descriptions.c',
  'documents.c',
  'encoder.c',
  'envelope.c',
  'event.c',
  'extension_forms.c',
  'flink_options.c',
  'format.c',
  'frames.c',
  'geometry.c',
  'jackson.c',
  'json_records.c',
  'known_table.c',
  'learn.c',
  'message_key.c',
  'message_tables.c',
  'mysql_ddl.c',
  'mysql_tokens.c',
  'mysql_types.c',
  'placeholder.c',
  'postgres_forms.c',
  'postgres_types.c',
  'read_value.c',
  'rows.c',
  'spelling.c',
  'statements.c',
  'tombstones.c',
  'unscaled.c',
  'write_value.c',
)
connector_libraries += [dependency('libzstd'), dependency('snappy'), dependency('zlib')]

protobuf = dependency('protobuf', include_type: 'system', required: get_option('protobuf'))
# Debian has the header of libprotobuf's parser in libprotoc-dev.
parser = 'google/protobuf/compiler/parser.h'
if protobuf.found() and meson.get_compiler('cpp').has_header(parser, required: get_option('protobuf'))
  connector_libraries += protobuf
  connector_sources += files('protobuf/compile.c', 'protobuf/descriptors.cpp', 'protobuf/read.c', 'protobuf/write.c')
else
  connector_sources += files('protobuf/absent.c')
endif
