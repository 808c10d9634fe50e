import com.fasterxml.jackson.core.type.TypeReference;
import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import java.nio.charset.StandardCharsets;
import java.time.ZoneOffset;
import java.util.ArrayList;
import java.util.Date;
import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import org.apache.kafka.common.Configurable;
import org.apache.kafka.common.record.TimestampType;
import org.apache.kafka.connect.data.Schema;
import org.apache.kafka.connect.data.SchemaAndValue;
import org.apache.kafka.connect.data.Struct;
import org.apache.kafka.connect.data.Values;
import org.apache.kafka.connect.json.JsonConverter;
import org.apache.kafka.connect.sink.SinkRecord;
import org.apache.kafka.connect.transforms.Transformation;
import org.apache.kafka.connect.transforms.predicates.Predicate;

/**
 * Takes records through Connect's own transforms. It reads a list of cases, each a connector's config
 * and its records, and prints what becomes of each record: the record, "dropped" or "failed".
 */
public class ConnectTransforms {
  static final ObjectMapper JSON = new ObjectMapper();

  record Stage(Transformation<SinkRecord> transform, Predicate<SinkRecord> predicate, boolean negate) {}

  public static void main(String[] arguments) throws Exception {
    List<Object> cases = new ArrayList<>();
    for (JsonNode one : JSON.readTree(System.in)) {
      List<Stage> stages = stagesOf(JSON.convertValue(one.get("config"), new TypeReference<>() {}));
      List<Object> outcomes = new ArrayList<>();
      for (JsonNode record : one.get("records")) {
        outcomes.add(outcomeOf(stages, read(one.get("topic").asText(), outcomes.size(), record)));
      }
      cases.add(outcomes);
    }
    JSON.writeValue(System.out, cases);
  }

  static List<Stage> stagesOf(Map<String, String> config) throws Exception {
    List<Stage> stages = new ArrayList<>();
    for (String alias : config.get("transforms").split(",")) {
      String prefix = "transforms." + alias + ".";
      String predicate = config.get(prefix + "predicate");
      stages.add(new Stage(
          make(config, prefix),
          predicate == null ? null : make(config, "predicates." + predicate + "."),
          "true".equals(config.get(prefix + "negate"))));
    }
    return stages;
  }

  @SuppressWarnings("unchecked")
  static <T> T make(Map<String, String> config, String prefix) throws Exception {
    Map<String, String> own = new HashMap<>();
    config.forEach((key, value) -> {
      if (key.startsWith(prefix)) own.put(key.substring(prefix.length()), value);
    });
    Object made = Class.forName(own.get("type")).getConstructor().newInstance();
    ((Configurable) made).configure(own);
    return (T) made;
  }

  static SchemaAndValue convert(JsonNode text) {
    if (text.isNull()) return SchemaAndValue.NULL;
    try (JsonConverter converter = new JsonConverter()) {
      converter.configure(Map.of("schemas.enable", text.asText().startsWith("{\"schema\"")), false);
      return converter.toConnectData("", text.asText().getBytes(StandardCharsets.UTF_8));
    }
  }

  static SinkRecord read(String topic, int offset, JsonNode sent) {
    SchemaAndValue key = convert(sent.get("key"));
    SchemaAndValue value = convert(sent.get("value"));
    SinkRecord record = new SinkRecord(topic, 0, key.schema(), key.value(), value.schema(), value.value(),
        offset, sent.get("timestamp").asLong(), TimestampType.CREATE_TIME);
    sent.get("headers").properties().forEach(h -> record.headers().addString(h.getKey(), h.getValue().asText()));
    return record;
  }

  static Object outcomeOf(List<Stage> stages, SinkRecord record) {
    try {
      for (Stage stage : stages) {
        if (stage.predicate() != null && stage.predicate().test(record) == stage.negate()) continue;
        record = stage.transform().apply(record);
        if (record == null) return "dropped";
      }
    } catch (RuntimeException failure) {
      return "failed";
    }
    Map<String, Object> headers = new LinkedHashMap<>();
    record.headers().forEach(h -> headers.put(h.key(), Values.convertToString(h.schema(), h.value())));
    Map<String, Object> shown = new LinkedHashMap<>(Map.of("topic", record.topic(), "headers", headers));
    shown.put("key", plain(record.key(), record.keySchema()));
    shown.put("value", plain(record.value(), record.valueSchema()));
    return shown;
  }

  static Object plain(Object value, Schema schema) {
    Map<Object, Object> fields = new LinkedHashMap<>();
    if (value instanceof Struct struct) {
      struct.schema().fields().forEach(f -> fields.put(f.name(), plain(struct.get(f), f.schema())));
      return fields;
    }
    if (value instanceof Map<?, ?> map) {
      map.forEach((name, field) -> fields.put(name, plain(field, null)));
      return fields;
    }
    if (value instanceof List<?> list) return list.stream().map(item -> plain(item, null)).toList();
    if (!(value instanceof Date date)) return value;
    String name = schema == null ? "" : schema.name();
    var time = date.toInstant().atOffset(ZoneOffset.UTC);
    if (name.endsWith(".Date")) return time.toLocalDate().toString();
    return name.endsWith(".Time") ? time.toLocalTime().toString() : date.toInstant().toString();
  }
}
