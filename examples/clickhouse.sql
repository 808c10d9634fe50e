CREATE TABLE sales (
    id String,
    shop LowCardinality(String),
    total Decimal(18, 2),
    at DateTime64(3, 'UTC'),
    kafka_partition UInt16,
    kafka_offset UInt64
)
ENGINE = MergeTree PARTITION BY toYYYYMM(at) ORDER BY (shop, at)
SETTINGS non_replicated_deduplication_window = 10000, fsync_after_insert = 1, fsync_part_directory = 1;

-- The table of a view needs a window of its own.
CREATE MATERIALIZED VIEW daily_sales
ENGINE = SummingMergeTree ORDER BY (shop, day)
SETTINGS non_replicated_deduplication_window = 10000, fsync_after_insert = 1, fsync_part_directory = 1
AS SELECT shop, toDate(at) AS day, sum(total) AS total FROM sales GROUP BY shop, day;
