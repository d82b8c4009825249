package io.tallymeter.spring;

import java.util.Collection;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.function.Supplier;

/**
 * A place that holds properties, such as a file or an Apollo namespace.
 *
 * @param kind chooses the category of its keys
 * @param prefix stands before each name in a key
 * @param readWhole whether all of its names are in use, whichever names are asked for
 * @param names lists the names that it holds now, without I/O
 */
record Store(Kind kind, String prefix, boolean readWhole, Supplier<Collection<String>> names) {
  /** What the Apollo and Nacos clients have loaded, by any text that tells the stores apart. */
  static final Map<String, Store> LOADED = new ConcurrentHashMap<>();

  /** Each kind has a catalog of its own, and so a category of its own. */
  enum Kind {
    FILES("config"),
    APOLLO("apollo"),
    APOLLO_PUBLIC("apollo-public"),
    NACOS("nacos"),
    NACOS_PROPERTIES("nacos-properties");

    final String defaultCategory;

    Kind(String defaultCategory) {
      this.defaultCategory = defaultCategory;
    }
  }
}
