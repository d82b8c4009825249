package io.tallymeter.spring;

import java.util.Map;
import org.springframework.core.env.ConfigurableEnvironment;
import org.springframework.core.env.MapPropertySource;

/**
 * An empty property source that stands first, and so hears every name that Spring looks up. It is
 * enumerable, since Spring would otherwise bind nested objects that have no properties.
 */
final class ListeningSource extends MapPropertySource {
  static final String NAME = "tallymeter";

  private ListeningSource() {
    super(NAME, Map.of());
  }

  static void putFirst(ConfigurableEnvironment environment) {
    environment.getPropertySources().addFirst(new ListeningSource());
  }

  @Override
  public Object getProperty(String name) {
    Reads.ALL.note(name);
    return null;
  }

  @Override
  public boolean containsProperty(String name) {
    Reads.ALL.note(name);
    return false;
  }
}
