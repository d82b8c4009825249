package io.tallymeter;

import static java.nio.charset.StandardCharsets.UTF_8;
import static java.util.stream.Collectors.toList;

import com.google.gson.JsonObject;
import com.google.gson.JsonParser;
import java.time.Duration;
import java.time.Instant;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.atomic.AtomicLong;
import org.apache.kafka.clients.producer.MockProducer;
import org.apache.kafka.common.serialization.ByteArraySerializer;

/** A mock Kafka client and a clock, and the settings of a producer that sends only when flushed. */
final class Rig {
  final AtomicLong millis = new AtomicLong(Instant.parse("2026-03-08T10:00:30Z").toEpochMilli());
  final MockProducer<byte[], byte[]> kafka;
  final Tallymeter.Builder builder =
      Tallymeter.builder("127.0.0.1:1").interval(Duration.ofHours(1));

  Rig(boolean answers) {
    kafka = new MockProducer<>(answers, null, new ByteArraySerializer(), new ByteArraySerializer());
    builder.millis = millis::get;
    builder.open = config -> kafka;
  }

  List<JsonObject> events() {
    return kafka.history().stream()
        .map(record -> JsonParser.parseString(new String(record.value(), UTF_8)).getAsJsonObject())
        .collect(toList());
  }

  Map<String, Long> sums() {
    Map<String, Long> sums = new HashMap<>();
    for (JsonObject event : events()) {
      event
          .getAsJsonObject("counts")
          .asMap()
          .forEach((key, n) -> sums.merge(key, n.getAsLong(), Long::sum));
    }
    return sums;
  }
}
