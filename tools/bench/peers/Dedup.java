// java Dedup BOOTSTRAP SOURCE OUTPUT STATE_FOLDER memory|RocksDB
// Copies a topic with Kafka Streams, exactly once, and drops records whose event_id it has seen.

import com.fasterxml.jackson.core.JsonFactory;
import com.fasterxml.jackson.core.JsonParser;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.time.Duration;
import java.util.Properties;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.processor.api.FixedKeyProcessor;
import org.apache.kafka.streams.processor.api.FixedKeyProcessorContext;
import org.apache.kafka.streams.processor.api.FixedKeyRecord;
import org.apache.kafka.streams.state.Stores;
import org.apache.kafka.streams.state.WindowStore;

public final class Dedup implements FixedKeyProcessor<byte[], byte[], byte[]> {
  private static final String STORE = "bench-ids";
  private static final Duration TTL = Duration.ofHours(24);
  private static final JsonFactory JSON = new JsonFactory();

  private FixedKeyProcessorContext<byte[], byte[]> context;
  private WindowStore<String, Long> seen;

  @Override
  public void init(FixedKeyProcessorContext<byte[], byte[]> context) {
    this.context = context;
    seen = context.getStateStore(STORE);
  }

  // With aligned windows, two point lookups do. They use RocksDB's filters, which a range does not.
  @Override
  public void process(FixedKeyRecord<byte[], byte[]> record) {
    String id = idOf(record.value());
    long window = record.timestamp() - record.timestamp() % TTL.toMillis();
    Long delivered = seen.fetch(id, window);
    if (delivered == null) delivered = seen.fetch(id, window - TTL.toMillis());
    if (delivered != null && record.timestamp() - delivered < TTL.toMillis()) return;
    seen.put(id, record.timestamp(), window);
    context.forward(record);
  }

  private static String idOf(byte[] value) {
    try (JsonParser parser = JSON.createParser(value)) {
      while (parser.nextToken() != null) {
        if ("event_id".equals(parser.currentName())) return parser.nextTextValue();
      }
      throw new IOException("a record has no event_id");
    } catch (IOException error) {
      throw new UncheckedIOException(error);
    }
  }

  public static void main(String[] arguments) {
    Properties settings = new Properties();
    settings.put("bootstrap.servers", arguments[0]);
    settings.put("application.id", arguments[2]);
    settings.put("state.dir", arguments[3]);
    settings.put("processing.guarantee", "exactly_once_v2");
    settings.put("default.key.serde", Serdes.ByteArraySerde.class);
    settings.put("default.value.serde", Serdes.ByteArraySerde.class);
    settings.put("num.stream.threads", 2);
    settings.put("commit.interval.ms", 500);
    settings.put("consumer.max.poll.records", 10000);
    settings.put("producer.batch.size", 262144);
    settings.put("producer.linger.ms", 100);

    StreamsBuilder builder = new StreamsBuilder();
    builder.addStateStore(
        Stores.windowStoreBuilder(
            arguments[4].equals("memory")
                ? Stores.inMemoryWindowStore(STORE, TTL.multipliedBy(2), TTL, false)
                : Stores.persistentWindowStore(STORE, TTL.multipliedBy(2), TTL, false),
            Serdes.String(),
            Serdes.Long()));
    builder.<byte[], byte[]>stream(arguments[1]).processValues(Dedup::new, STORE).to(arguments[2]);
    new KafkaStreams(builder.build(), settings).start();
  }
}
