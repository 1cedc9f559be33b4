# Keeps a hash in Redis for each product, under a name such as product:1.
source:
  type: postgres
  hostname: localhost
  port: ${PGPORT}
  username: app
  password: ${PGPASSWORD}
  tables: shop.public.products
  slot.name: cache

sink:
  type: redis
  url: redis://127.0.0.1:16379
  key: product:{id}
