# One daemon captures PostgreSQL's changes into a partitioned topic for each table.
source:
  type: postgres
  hostname: ${PGHOST}
  port: ${PGPORT}
  username: ${PGUSER}
  tables: shop.public.\.*
  slot.name: capture
sink:
  type: kafka
  properties.bootstrap.servers: ${KAFKA_BROKERS}
  topic.prefix: shop
  topic.creation.partitions: 6
  debezium-json.include-schema.enabled: true # so that readers know each column's type
