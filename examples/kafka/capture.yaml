# One daemon captures PostgreSQL's changes into a partitioned topic for each table.
source:
  type: postgres
  hostname: 127.0.0.1
  port: ${PGPORT}
  username: app
  tables: shop.public.\.*
  slot.name: capture
sink:
  type: kafka
  properties.bootstrap.servers: 127.0.0.1:19092
  topic.prefix: shop
  topic.creation.partitions: 6
  debezium-json.include-schema.enabled: true # so that readers know each column's type
