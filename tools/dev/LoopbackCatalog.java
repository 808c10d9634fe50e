import java.net.InetSocketAddress;
import java.util.HashMap;
import java.util.Map;
import org.apache.iceberg.jdbc.JdbcCatalog;
import org.apache.iceberg.rest.RESTCatalogAdapter;
import org.apache.iceberg.rest.RESTCatalogServlet;
import org.eclipse.jetty.ee10.servlet.ServletContextHandler;
import org.eclipse.jetty.ee10.servlet.ServletHolder;
import org.eclipse.jetty.server.Server;

/**
 * Serves the servlet of Apache's REST catalog fixture on loopback. The fixture's own launcher listens
 * on every interface. The arguments are the port, and the URL of S3.
 */
public class LoopbackCatalog {
  public static void main(String[] arguments) throws Exception {
    Map<String, String> settings = new HashMap<>();
    settings.put("uri", "jdbc:sqlite:catalog.db");
    settings.put("jdbc.schema-version", "V1");
    // SQLite would refuse a second writer, and the catalog would answer 500.
    settings.put("clients", "1");
    settings.put("warehouse", "s3://lake/warehouse");
    settings.put("io-impl", "org.apache.iceberg.aws.s3.S3FileIO");
    settings.put("s3.endpoint", arguments[1]);
    settings.put("s3.path-style-access", "true");
    settings.put("s3.access-key-id", "test");
    settings.put("s3.secret-access-key", "testtest");
    settings.put("client.region", "us-east-1");
    JdbcCatalog catalog = new JdbcCatalog();
    catalog.initialize("dev", settings);

    ServletContextHandler routes = new ServletContextHandler();
    routes.addServlet(new ServletHolder(new RESTCatalogServlet(new RESTCatalogAdapter(catalog))), "/*");
    Server server = new Server(new InetSocketAddress("127.0.0.1", Integer.parseInt(arguments[0])));
    server.setHandler(routes);
    server.start();
    server.join();
  }
}
