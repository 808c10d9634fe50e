// Runs SQL in one Spark session, which takes too long to start for each statement.
// The arguments are Spark's settings, as KEY=VALUE. Each line of stdin is a statement as a JSON
// string. Each gets one line on stdout: {"rows": [...]} or {"error": "..."}.

import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.nio.charset.StandardCharsets;
import java.util.List;
import java.util.Map;
import org.apache.spark.sql.Encoders;
import org.apache.spark.sql.SparkSession;
import org.apache.spark.sql.functions;

public class SparkSql {
  private static final ObjectMapper JSON = new ObjectMapper();

  public static void main(String[] settings) throws IOException {
    // Some libraries print to stdout, which must hold only answers.
    PrintStream answers = System.out;
    System.setOut(System.err);

    SparkSession.Builder builder =
        SparkSession.builder()
            .config("spark.sql.jsonGenerator.ignoreNullFields", "false")
            .config("spark.sql.session.timeZone", "UTC");
    for (String setting : settings) {
      String[] parts = setting.split("=", 2);
      builder.config(parts[0], parts[1]);
    }
    SparkSession spark = builder.getOrCreate();

    var statements = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
    for (String line = statements.readLine(); line != null; line = statements.readLine()) {
      answers.println(answer(spark, JSON.readValue(line, String.class)));
      answers.flush();
    }
    System.exit(0);
  }

  private static String answer(SparkSession spark, String statement) throws IOException {
    try {
      var result = spark.sql(statement);
      if (result.columns().length == 0) {
        return "{\"rows\": []}";
      }
      // By default Spark would cut times to milliseconds.
      var options =
          Map.of(
              "timestampFormat", "yyyy-MM-dd'T'HH:mm:ss.SSSSSSXXX",
              "timestampNTZFormat", "yyyy-MM-dd'T'HH:mm:ss.SSSSSS");
      List<String> rows =
          result
              .select(functions.to_json(functions.struct("*"), options))
              .as(Encoders.STRING())
              .collectAsList();
      return "{\"rows\": [" + String.join(",", rows) + "]}";
    } catch (Exception | LinkageError error) {
      error.printStackTrace();
      return JSON.writeValueAsString(Map.of("error", error.toString()));
    }
  }
}
