# Goes on from where a stopped Debezium connector left its slot, into the same topics. docs/kafka.md has the steps.
source:
  type: postgres
  hostname: ${PGHOST}
  port: ${PGPORT}
  username: ${PGUSER}
  tables: shop.public.\.*
  slot.name: debezium
  publication.name: dbz_publication
  scan.startup.mode: committed-offset
sink:
  type: kafka
  properties.bootstrap.servers: ${KAFKA_BROKERS}
  topic.prefix: shop
  debezium-json.include-schema.enabled: true
pipeline:
  compatibility: debezium
