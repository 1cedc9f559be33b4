# Keeps a search index of products, each with the name of its brand from another table.
source:
  type: postgres
  hostname: localhost
  port: ${PGPORT}
  username: app
  password: ${PGPASSWORD}
  tables: shop.public.products, shop.public.brands
  slot.name: search

view:
  - name: shop.catalog
    query: >
      SELECT p.id, p.name, p.price, b.name AS brand
      FROM public.products p JOIN public.brands b ON b.id = p.brand_id

sink:
  type: elasticsearch
  hosts: http://127.0.0.1:19200
  tables: shop.catalog
