# Any number of daemons run this file. They form the consumer group "load", and share the partitions.
source:
  type: kafka
  properties.bootstrap.servers: 127.0.0.1:19092
  topic-pattern: shop\.public\..*
transform:
  - source-table: public.orders
    projection: id, UPPER(customer) AS customer, amount, inc(id) AS next_id
    filter: amount >= 10
sink:
  type: postgres
  hostname: 127.0.0.1
  port: ${PGPORT}
  username: app
  database: warehouse
pipeline:
  user-defined-function:
    - {name: inc, classpath: tailrace.examples.AddOne}
