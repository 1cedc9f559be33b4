mariadb = dependency('libmariadb', version: '>=3.3', include_type: 'system', required: get_option('mysql'))
if mariadb.found()
  connector_sources += files(
    'binlog/events.c',
    'binlog/gtid.c',
    'binlog/json.c',
    'binlog/numbers.c',
    'server/cascades.c',
    'server/catalog.c',
    'server/collations.c',
    'server/connection.c',
    'server/inspect.c',
    'server/server.c',
    'server/settings.c',
    'source/chunks.c',
    'source/follow.c',
    'source/keys.c',
    'source/log.c',
    'source/place.c',
    'source/round.c',
    'source/rows.c',
    'source/session.c',
    'source/source.c',
    'source/statements.c',
    'source/stream.c',
    'source/tables.c',
    'source/tape.c',
    'source/transaction.c',
    'types/cells.c',
    'types/charsets.c',
    'types/definition.c',
    'types/definition_json.c',
    'types/mapping.c',
    'types/row_image.c',
    'types/table_map.c',
  )
  connector_libraries += [mariadb, dependency('libutf8proc'), dependency('libzstd'), dependency('zlib')]
  source_types += 'mysql'
endif
