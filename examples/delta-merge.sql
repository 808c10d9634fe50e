-- Brings the table customers up to the changes that delta-changes.json has stored.
-- It is Spark SQL, and may run any number of times. The variable lake_dir names the tables' folder.

CREATE TABLE IF NOT EXISTS delta.`${lake_dir}/customers` (
  id bigint,
  name string,
  kafka_offset bigint
) USING delta;

MERGE INTO delta.`${lake_dir}/customers` AS customer
USING (
  -- MERGE takes only one change for each row, so this picks the last.
  SELECT * FROM (
    SELECT *, row_number() OVER (PARTITION BY id ORDER BY kafka_offset DESC) AS age
    FROM delta.`${lake_dir}/customer_changes`
  ) WHERE age = 1
) AS latest
ON customer.id = latest.id
WHEN MATCHED AND latest.op = 'd' THEN DELETE
WHEN MATCHED AND latest.kafka_offset > customer.kafka_offset THEN
  UPDATE SET name = latest.name, kafka_offset = latest.kafka_offset
WHEN NOT MATCHED AND latest.op <> 'd' THEN
  INSERT (id, name, kafka_offset) VALUES (latest.id, latest.name, latest.kafka_offset);
