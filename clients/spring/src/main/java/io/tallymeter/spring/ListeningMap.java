package io.tallymeter.spring;

import java.util.AbstractMap;
import java.util.Map;
import java.util.Set;
import org.springframework.boot.env.OriginTrackedMapPropertySource;
import org.springframework.core.env.ConfigurableEnvironment;
import org.springframework.core.env.PropertySource;

/** A file's properties. It hears the libraries that read a source directly, past the others. */
final class ListeningMap extends AbstractMap<String, Object> {
  private final Map<String, Object> properties;

  private ListeningMap(Map<String, Object> properties) {
    this.properties = properties;
  }

  /** Puts one beneath each file that Spring Boot has loaded. The sources keep their type. */
  static void putBeneathFiles(ConfigurableEnvironment environment) {
    for (PropertySource<?> source : environment.getPropertySources()) {
      if (source instanceof OriginTrackedMapPropertySource file
          && file.getClass() == OriginTrackedMapPropertySource.class
          && !(file.getSource() instanceof ListeningMap)) {
        String name = file.getName();
        Map<String, Object> listening = new ListeningMap(file.getSource());
        environment
            .getPropertySources()
            .replace(name, new OriginTrackedMapPropertySource(name, listening, file.isImmutable()));
      }
    }
  }

  @Override
  public Object get(Object name) {
    Reads.ALL.note(String.valueOf(name));
    return properties.get(name);
  }

  @Override
  public boolean containsKey(Object name) {
    Reads.ALL.note(String.valueOf(name));
    return properties.containsKey(name);
  }

  @Override
  public Set<Entry<String, Object>> entrySet() {
    properties.keySet().forEach(Reads.ALL::note);
    return properties.entrySet();
  }

  @Override
  public Set<String> keySet() {
    return properties.keySet();
  }

  @Override
  public int size() {
    return properties.size();
  }

  @Override
  public Object put(String name, Object value) {
    return properties.put(name, value);
  }

  @Override
  public Object remove(Object name) {
    return properties.remove(name);
  }

  /** Spring's debug log prints each source, which is no read. */
  @Override
  public String toString() {
    return properties.toString();
  }
}
