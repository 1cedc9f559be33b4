# Goes on from where a stopped Debezium connector left its slot, into the same topics. docs/connectors/kafka.md has the steps.
source:
  type: postgres
  hostname: 127.0.0.1
  port: 5432
  username: app
  tables: shop.public.\.*
  slot.name: debezium
  publication.name: dbz_publication
  scan.startup.mode: committed-offset
sink:
  type: kafka
  properties.bootstrap.servers: 127.0.0.1:19092
  topic.prefix: shop
  debezium-json.include-schema.enabled: true
pipeline:
  compatibility: debezium
