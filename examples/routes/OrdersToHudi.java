// A Spark job that appends the topic `orders-clean` to a Hudi table; see docs/routes.md.
// Its arguments are Kafka's address, the table's path, and a path for Spark's checkpoint.

import static org.apache.spark.sql.functions.col;
import static org.apache.spark.sql.functions.from_json;

import org.apache.spark.sql.SparkSession;
import org.apache.spark.sql.types.StructType;

public class OrdersToHudi {
  public static void main(String[] arguments) throws Exception {
    String brokers = arguments[0];
    String table = arguments[1];
    String checkpoint = arguments[2];
    StructType order = StructType.fromDDL("event_id STRING, region STRING, cents LONG, at LONG");

    SparkSession.builder()
        .config("spark.serializer", "org.apache.spark.serializer.KryoSerializer")
        .getOrCreate()
        .readStream()
        .format("kafka")
        .option("kafka.bootstrap.servers", brokers)
        .option("subscribe", "orders-clean")
        // By default Spark also reads the records of aborted transactions.
        .option("kafka.isolation.level", "read_committed")
        .option("startingOffsets", "earliest")
        .load()
        .select(from_json(col("value").cast("string"), order).as("order"))
        .select("order.*")
        .writeStream()
        .format("hudi")
        .option("hoodie.table.name", "orders")
        .option("hoodie.datasource.write.partitionpath.field", "region")
        // The topic has no duplicates, so Hudi needs no key and no index to look one up in.
        .option("hoodie.datasource.write.operation", "insert")
        .option("checkpointLocation", checkpoint)
        .start(table)
        .awaitTermination();
  }
}
