import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.StandardOpenOption;
import java.util.List;
import java.util.Map;
import java.util.Set;
import javax.security.auth.callback.Callback;
import javax.security.auth.login.AppConfigurationEntry;
import org.apache.kafka.common.security.auth.AuthenticateCallbackHandler;
import org.apache.kafka.common.security.oauthbearer.OAuthBearerToken;
import org.apache.kafka.common.security.oauthbearer.OAuthBearerValidatorCallback;

/** Has a broker take any OAUTHBEARER token, and append it to the file `tokens` for a test to check. */
public class RecordingValidator implements AuthenticateCallbackHandler {
  private record Token(String value, Set<String> scope, long lifetimeMs, String principalName, Long startTimeMs)
      implements OAuthBearerToken {}

  @Override
  public void configure(Map<String, ?> configs, String mechanism, List<AppConfigurationEntry> jaas) {}

  @Override
  public void handle(Callback[] callbacks) throws java.io.IOException {
    for (Callback callback : callbacks) {
      if (!(callback instanceof OAuthBearerValidatorCallback asked)) continue;
      Files.writeString(
          Path.of("tokens"), asked.tokenValue() + "\n", StandardOpenOption.CREATE, StandardOpenOption.APPEND);
      long now = System.currentTimeMillis();
      asked.token(new Token(asked.tokenValue(), Set.of(), now + 900_000, "worker", now));
    }
  }

  @Override
  public void close() {}
}
