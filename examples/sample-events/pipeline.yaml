# Tries a rule on sample events, with no server. Run it with run.sh.
source:
  type: file
  path: "-"
  schema:
    - table: public.orders
      columns:
        id: BIGINT NOT NULL
        customer: STRING
        status: STRING
        amount: DECIMAL(10, 2)
        placed_at: TIMESTAMP_LTZ(3)
      primary-keys: id

transform:
  - source-table: public.orders
    projection: id, UPPER(customer) AS customer, amount * 2 AS points
    filter: status = 'paid'

sink:
  type: values
