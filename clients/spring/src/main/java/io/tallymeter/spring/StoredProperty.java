package io.tallymeter.spring;

import java.util.HashSet;
import java.util.Set;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import org.springframework.boot.context.properties.source.ConfigurationPropertyName;

/** One name in a store, with the names that an application may ask for to read it. */
final class StoredProperty {
  private static final Pattern LIST_INDEX = Pattern.compile("\\[\\d+]");

  private final Set<String> spellings = new HashSet<>();
  private long counted = Reads.NEVER;

  /** A property is addedLater if it was not there when the application bound its properties. */
  StoredProperty(String name, boolean addedLater) {
    String spelling = Reads.spelling(name);
    spellings.add(spelling);
    // Spring leaves characters out of a map's key when it asks for the entry.
    spellings.add(Reads.spelling(ConfigurationPropertyName.adapt(name, '.').toString()));
    // Spring asks only the source that has a list for its elements.
    Matcher index = LIST_INDEX.matcher(name);
    if (index.find()) {
      spellings.add(Reads.spelling(name.substring(0, index.start())));
    }
    // Only a restart can show whether the map or object that was bound above it would take it.
    if (addedLater) {
      for (int dot = spelling.indexOf('.'); dot >= 0; dot = spelling.indexOf('.', dot + 1)) {
        spellings.add(spelling.substring(0, dot));
      }
    }
    spellings.remove("");
  }

  boolean wasCounted() {
    return counted != Reads.NEVER;
  }

  /** Reports whether it was read since the last call. A store that is read whole is read once. */
  boolean takeRead(Reads reads, boolean readWhole) {
    long before = counted;
    counted = Math.max(counted, readWhole ? 1 : Reads.NEVER);
    spellings.forEach(spelling -> counted = Math.max(counted, reads.lastRead(spelling)));
    return counted > before;
  }
}
