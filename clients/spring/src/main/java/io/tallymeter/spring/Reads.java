package io.tallymeter.spring;

import java.lang.StackWalker.StackFrame;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;

/**
 * The property names that the application has asked for, whether or not they had a value. Names are
 * compared by their {@link #spelling}.
 */
final class Reads {
  /** Apollo's client is one for the whole JVM, and is used before any Spring context exists. */
  static final Reads ALL = new Reads(100_000);

  static final long NEVER = 0;

  private static final long NOTE_EVERY_MILLIS = 1000;
  private static final int FRAMES_SEARCHED = 64;

  private final int limit;
  private final long startNanos = System.nanoTime();
  private final Map<String, Long> lastReads = new ConcurrentHashMap<>();
  private final Set<String> prefixes = ConcurrentHashMap.newKeySet();
  private final Set<String> stored = ConcurrentHashMap.newKeySet();

  /** Once it knows limit names, it takes only those that {@link #lastRead} was asked about. */
  Reads(int limit) {
    this.limit = limit;
  }

  /** Notes a read. It looks at the stack at most once a second for a name that is in use. */
  void note(String name) {
    if (name == null) {
      return;
    }
    String spelling = spelling(name);
    long now = 1 + (System.nanoTime() - startNanos) / 1_000_000;
    Long last = lastReads.get(spelling);
    boolean due =
        last == null
            ? lastReads.size() < limit || stored.contains(spelling)
            : now - last >= NOTE_EVERY_MILLIS;
    if (due && !isListing()) {
      lastReads.put(spelling, now);
    }
  }

  /** Notes that every name which starts with prefix is read, also one that is added later. */
  void notePrefix(String prefix) {
    prefixes.add(spelling(prefix));
  }

  /** Returns a number that rises when the spelling is read again, or {@link #NEVER}. */
  long lastRead(String spelling) {
    stored.add(spelling);
    long byPrefix = prefixes.stream().anyMatch(spelling::startsWith) ? 1 : NEVER;
    return lastReads.getOrDefault(spelling, byPrefix);
  }

  /** Returns the same text for all names that Spring's relaxed binding takes to be the same. */
  static String spelling(String name) {
    StringBuilder spelling = new StringBuilder(name.length());
    for (int i = 0; i < name.length(); i++) {
      char c = name.charAt(i);
      if (c != '-' && c != '_' && c != ']') {
        spelling.append(c == '[' ? '.' : Character.toLowerCase(c));
      }
    }
    return spelling.toString();
  }

  private static boolean isListing() {
    return StackWalker.getInstance()
        .walk(frames -> frames.limit(FRAMES_SEARCHED).anyMatch(Reads::listsEveryProperty));
  }

  /** Knows the parts of Spring that fetch every value without depending on any. */
  private static boolean listsEveryProperty(StackFrame frame) {
    return switch (frame.getClassName()) {
      case "org.springframework.boot.actuate.env.EnvironmentEndpoint" -> true;
      case "org.springframework.cloud.bootstrap.encrypt.AbstractEnvironmentDecrypt" -> true;
      case "org.springframework.cloud.context.refresh.ContextRefresher" ->
          frame.getMethodName().equals("extract");
      default -> false;
    };
  }
}
