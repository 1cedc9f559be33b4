# A view with an aggregate and a scalar function of your own, over made-up rows. Run it with run.sh.
source:
  type: datagen
  schema:
    - table: shop.items
      columns: {id: BIGINT NOT NULL, category: STRING NOT NULL, name: STRING}
      primary-keys: id
  rows-per-second: 20
  fields.id.kind: sequence
  fields.id.start: 1
  fields.id.end: 12
  fields.category.values: [books, games, tools]
  fields.name.length: 4

view:
  - name: shop.by_category
    query: |
      SELECT category, concat_agg(name) AS names, str_length(concat_agg(name)) AS length
      FROM shop.items GROUP BY category

sink:
  type: values
  tables.exclude: shop.items

pipeline:
  user-defined-function:
    - {name: concat_agg, classpath: tailrace.examples.ConcatAgg}
    - {name: str_length, classpath: tailrace.examples.StrLength}
