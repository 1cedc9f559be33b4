# What examples/quickstart.sh runs: open orders go from one database to another, with three computed columns.
source:
  type: postgres
  hostname: 127.0.0.1
  port: ${QUICKSTART_PORT}
  username: postgres
  tables: shop.public.\.*
  slot.name: quickstart

transform:
  - source-table: public.orders
    projection: >
      id, UPPER(customer) AS customer, price * quantity AS total,
      inc(id) AS next_id, format(id, 'order #%d') AS label
    filter: status <> 'cancelled'

sink:
  type: postgres
  hostname: 127.0.0.1
  port: ${QUICKSTART_PORT}
  username: postgres
  database: warehouse

pipeline:
  name: quickstart
  user-defined-function:
    - {name: inc, classpath: tailrace.examples.AddOne}
    - {name: format, classpath: tailrace.examples.Format}
