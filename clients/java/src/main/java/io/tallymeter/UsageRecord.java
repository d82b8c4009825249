package io.tallymeter;

import static java.nio.charset.StandardCharsets.UTF_8;

import com.google.gson.JsonObject;
import java.time.Instant;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;

/** Sums or a gauge, spelled as a JSON record that stays within the consumer's limits. */
final class UsageRecord {
  private static final int MAX_KEYS = 10_000;

  /** Under the consumer's 1 MiB, and the 1,000,000 bytes that Kafka's clients allow by default. */
  private static final int MAX_BYTES = 900_000;

  private final JsonObject event = new JsonObject();
  private final JsonObject entries = new JsonObject();
  private int size;

  /** What losing the record adds to the dropped count. */
  long weight;

  private UsageRecord(String category, Instant time, String field) {
    event.addProperty("category", category);
    event.addProperty("time", time.toString());
    event.add(field, entries);
  }

  static UsageRecord gauge(Name name, double value, Instant time) {
    UsageRecord record = new UsageRecord(name.category, time, "gauges");
    record.entries.addProperty(name.key, value);
    record.weight = 1;
    return record;
  }

  static List<UsageRecord> counts(long minute, Map<Name, Long> sums) {
    List<UsageRecord> records = new ArrayList<>();
    Map<String, UsageRecord> open = new HashMap<>();
    sums.forEach(
        (name, n) -> {
          int most = 6 * name.key.length() + 20; // every character escaped, and the longest count
          UsageRecord record = open.get(name.category);
          if (record == null
              || record.entries.size() == MAX_KEYS
              || record.size + most > MAX_BYTES) {
            record = new UsageRecord(name.category, Instant.ofEpochSecond(minute * 60), "counts");
            open.put(name.category, record);
            records.add(record);
          }
          record.entries.addProperty(name.key, n);
          record.size += most;
          record.weight += Math.max(n, 1);
        });
    return records;
  }

  /** The labels are the service and the env, where they are set. */
  byte[] value(Map<String, String> labels) {
    labels.forEach(event::addProperty);
    return event.toString().getBytes(UTF_8);
  }
}
