"""The Maven artifacts that run Flink SQL in one process."""

PARTS = ("table-api-java", "table-planner-loader", "table-runtime", "clients", "json", "connector-files")
FLINK = tuple(f"org.apache.flink:flink-{part}:2.1.1" for part in PARTS)
