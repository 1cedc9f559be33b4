# From four tables: a nested document for each order, and a leaderboard of customers. Run it with run.sh.
source:
  type: file
  path: events.jsonl
  schema:
    - {table: shop.customers, columns: {id: INT NOT NULL, name: STRING}, primary-keys: id}
    - {table: shop.products, columns: {id: INT NOT NULL, title: STRING, price: "DECIMAL(8, 2)"}, primary-keys: id}
    - {table: shop.orders, columns: {id: INT NOT NULL, customer: INT}, primary-keys: id}
    - {table: shop.lines, columns: {id: INT NOT NULL, order_id: INT, product: INT, quantity: INT}, primary-keys: id}

view:
  - name: mart.documents
    query: |
      SELECT o.id,
             JSON_OBJECT('customer' VALUE c.name,
                         'lines' VALUE (SELECT JSON_ARRAYAGG(JSON_OBJECT('title' VALUE p.title, 'quantity' VALUE l.quantity)
                                                             ORDER BY l.id)
                                        FROM lines l JOIN products p ON p.id = l.product
                                        WHERE l.order_id = o.id)) AS document
      FROM orders o JOIN customers c ON c.id = o.customer

  - name: mart.leaderboard
    query: |
      SELECT c.id, RANK() OVER (ORDER BY sum(l.quantity * p.price) DESC) AS place, c.name, sum(l.quantity * p.price) AS spent
      FROM customers c, orders o, lines l, products p
      WHERE o.customer = c.id AND l.order_id = o.id AND p.id = l.product
      GROUP BY c.id

sink:
  type: values
  tables.exclude: shop.\.*
