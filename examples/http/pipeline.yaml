# Posts each change of an order to a webhook, signed with a secret from the environment.
source:
  type: postgres
  hostname: localhost
  port: ${PGPORT}
  username: app
  password: ${PGPASSWORD}
  tables: shop.public.orders
  slot.name: webhook

sink:
  type: http
  url: http://127.0.0.1:18080/orders
  secret: ${WEBHOOK_SECRET}
