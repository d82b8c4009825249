package io.tallymeter;

import static io.tallymeter.Name.require;

import java.time.Instant;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.function.LongSupplier;

/**
 * Sums uses in bounded memory until the sender takes them. No I/O, and no exception: what it cannot
 * keep is counted as dropped.
 */
final class Buffer {
  private static final long MAX_COUNT = 1_000_000_000_000L;
  private static final long NEVER = Long.MIN_VALUE;

  private final long limit;
  private final LongSupplier millis;
  private final Map<Name, Integer> held = new HashMap<>();
  private Contents contents = new Contents();
  private long heldSize;
  private long heldHour = NEVER; // when the holds were last reported
  private boolean closed;
  private long dropped;
  private String dropReason = "";

  private static final class Contents {
    final Map<Long, Map<Name, Long>> byMinute = new HashMap<>();
    final List<UsageRecord> spilled = new ArrayList<>(); // sums that could grow no more
    final Map<Name, Map.Entry<Double, Long>> gauges = new HashMap<>();
    long size;

    Map<Name, Long> sums(long minute) {
      return byMinute.computeIfAbsent(minute, m -> new HashMap<>());
    }
  }

  Buffer(long limit, LongSupplier millis) {
    this.limit = limit;
    this.millis = millis;
  }

  void count(String category, String key, long n) {
    if (n < 0 || n > MAX_COUNT) {
      drop(1, "a count is a whole number from 0 to 10^12");
      return;
    }
    try {
      Name name = new Name(category, key);
      if (!add(name, n)) {
        refuse(Math.max(n, 1));
      }
    } catch (IllegalArgumentException e) {
      drop(Math.max(n, 1), e.getMessage());
    }
  }

  synchronized void gauge(String category, String key, double value) {
    try {
      Name name = new Name(category, key);
      require(Double.isFinite(value), "a gauge must be finite");
      if (reserve(contents.gauges.containsKey(name) ? 0 : name.cost)) {
        contents.gauges.put(name, Map.entry(value, millis.getAsLong()));
      } else {
        refuse(1);
      }
    } catch (IllegalArgumentException e) {
      drop(1, e.getMessage());
    }
  }

  synchronized void hold(String category, String key) {
    try {
      Name name = new Name(category, key);
      int cost = held.containsKey(name) ? 0 : name.cost;
      if (closed || heldSize + cost > limit) {
        refuse(1);
        return;
      }
      heldSize += cost;
      held.merge(name, 1, Integer::sum);
      if (!add(name, 0)) {
        renewHolds();
      }
    } catch (IllegalArgumentException e) {
      drop(1, e.getMessage());
    }
  }

  synchronized void release(String category, String key) {
    Name name;
    try {
      name = new Name(category, key);
    } catch (IllegalArgumentException e) {
      return; // its hold was dropped already
    }
    if (!closed && held.containsKey(name) && held.merge(name, -1, Integer::sum) == 0) {
      held.remove(name);
      heldSize -= name.cost;
      count(category, key, 0); // a day may have begun since the last report
    }
  }

  synchronized void drop(long weight, String reason) {
    dropped += weight;
    dropReason = reason;
  }

  synchronized long dropped() {
    return dropped;
  }

  synchronized String dropReason() {
    return dropReason;
  }

  /** Makes the next take report every held key. Repeating a count of 0 is harmless. */
  synchronized void renewHolds() {
    heldHour = NEVER;
  }

  synchronized void close() {
    closed = true;
    renewHolds();
  }

  List<UsageRecord> take() {
    Contents taken;
    long minute;
    List<Name> due;
    synchronized (this) {
      taken = contents;
      contents = new Contents();
      minute = minute();
      due = heldHour == minute / 60 ? List.of() : new ArrayList<>(held.keySet());
      heldHour = minute / 60;
      if (closed) {
        held.clear();
      }
    }
    due.forEach(name -> taken.sums(minute).putIfAbsent(name, 0L));
    List<UsageRecord> records = taken.spilled;
    taken.byMinute.forEach((m, sums) -> records.addAll(UsageRecord.counts(m, sums)));
    taken.gauges.forEach(
        (name, last) ->
            records.add(
                UsageRecord.gauge(name, last.getKey(), Instant.ofEpochMilli(last.getValue()))));
    return records;
  }

  private synchronized boolean add(Name name, long n) {
    long minute = minute();
    Long before = contents.byMinute.getOrDefault(minute, Map.of()).get(name);
    boolean fits = before != null && before + n <= MAX_COUNT;
    if (!reserve(fits ? 0 : name.cost)) {
      return false;
    }
    if (before != null && !fits) {
      contents.spilled.addAll(UsageRecord.counts(minute, Map.of(name, before)));
    }
    contents.sums(minute).put(name, fits ? before + n : n);
    return true;
  }

  private boolean reserve(int cost) {
    if (closed || contents.size + cost > limit) {
      return false;
    }
    contents.size += cost;
    return true;
  }

  private synchronized void refuse(long weight) {
    drop(weight, closed ? "the producer is closed" : "the buffer is full");
  }

  private long minute() {
    return millis.getAsLong() / 60_000;
  }
}
