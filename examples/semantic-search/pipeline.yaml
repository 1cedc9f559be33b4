# Keeps an embedding of each article beside it, in a pgvector column of another database.
source:
  type: postgres
  hostname: 127.0.0.1
  port: ${PGPORT}
  username: app
  tables: help.public.articles
  slot.name: search
transform:
  - source-table: public.articles
    projection: "*, AI_EMBED('minilm', body) AS embedding"
sink:
  type: postgres
  hostname: 127.0.0.1
  port: ${PGPORT}
  username: app
  database: search
pipeline:
  name: search
  model:
    - name: minilm
      type: openai-compatible
      options:
        model: all-MiniLM-L6-v2
        endpoint: ${MODEL_URL}
        dimension: 384
