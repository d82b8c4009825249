import io.debezium.engine.ChangeEvent;
import io.debezium.engine.DebeziumEngine;
import io.debezium.engine.format.Json;
import java.io.IOException;
import java.util.Properties;

/** Runs Debezium's embedded engine, and prints each change event's key, a tab and its value. */
public final class Capture {
  private Capture() {}

  /**
   * Runs until the process is ended.
   *
   * @param args the engine's settings, each as key=value
   * @throws IOException if the engine cannot be closed
   */
  public static void main(final String[] args) throws IOException {
    final Properties settings = new Properties();
    for (final String arg : args) {
      final String[] parts = arg.split("=", 2);
      settings.setProperty(parts[0], parts[1]);
    }
    try (DebeziumEngine<ChangeEvent<String, String>> engine =
        DebeziumEngine.create(Json.class)
            .using(settings)
            .using((success, message, error) -> System.err.println(message))
            .notifying(Capture::print)
            .build()) {
      engine.run();
    }
  }

  private static void print(final ChangeEvent<String, String> event) {
    System.out.println(event.key() + '\t' + (event.value() == null ? "" : event.value()));
  }
}
