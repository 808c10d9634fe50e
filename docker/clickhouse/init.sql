-- A plain MergeTree keeps every row, so any duplicate would show.
CREATE TABLE orders (
    event_id String,
    customer LowCardinality(String),
    cents UInt32,
    kafka_partition UInt16,
    kafka_offset UInt64
)
ENGINE = MergeTree ORDER BY (customer, event_id)
SETTINGS non_replicated_deduplication_window = 10000, fsync_after_insert = 1, fsync_part_directory = 1;

-- The table of a view needs a window of its own.
CREATE MATERIALIZED VIEW spent
ENGINE = SummingMergeTree ORDER BY customer
SETTINGS non_replicated_deduplication_window = 10000, fsync_after_insert = 1, fsync_part_directory = 1
AS SELECT customer, sum(cents) AS cents FROM orders GROUP BY customer;
