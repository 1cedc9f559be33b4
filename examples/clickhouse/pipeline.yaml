# Keeps the shop's orders in ClickHouse, without the customers' addresses.
source:
  type: postgres
  hostname: localhost
  port: ${PGPORT}
  username: app
  password: ${PGPASSWORD}
  tables: shop.public.orders
  slot.name: analytics

transform:
  - source-table: public.orders
    projection: "* EXCEPT (email)"

sink:
  type: clickhouse
  url: http://127.0.0.1:18123
  database: shop
