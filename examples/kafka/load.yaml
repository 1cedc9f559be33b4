# Any number of daemons run this file. They form the consumer group "load", and share the partitions.
source:
  type: kafka
  properties.bootstrap.servers: ${KAFKA_BROKERS}
  topic-pattern: shop\.public\..*
transform:
  - source-table: public.orders
    projection: id, UPPER(customer) AS customer, amount, inc(id) AS next_id
    filter: amount >= 10
sink:
  type: postgres
  hostname: ${PGHOST}
  port: ${PGPORT}
  username: ${PGUSER}
  database: warehouse
pipeline:
  user-defined-function:
    - {name: inc, classpath: tailrace.examples.AddOne}
