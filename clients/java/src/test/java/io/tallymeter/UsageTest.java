package io.tallymeter;

import static java.util.stream.Collectors.toSet;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import com.google.gson.JsonObject;
import com.google.gson.JsonParser;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.net.Socket;
import java.time.Duration;
import java.time.Instant;
import java.time.LocalDate;
import java.time.ZoneId;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import org.apache.kafka.common.KafkaException;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;

@Timeout(60)
class UsageTest {
  private static final String HALF_A_PAIR = "😀".substring(0, 1);

  private static final long MAX = 1_000_000_000_000L;
  private final Rig rig = new Rig(true);

  @Test
  void usesAreSummedByCategoryKeyAndMinute() {
    try (Tallymeter producer = rig.builder.build()) {
      producer.count(null, "a");
      producer.count("config", "a", 2);
      producer.count("接口", "a", 5);
      producer.gauge("SYS", "mem", 1);
      rig.millis.addAndGet(30_250);
      producer.count("config", "a", 7);
      producer.gauge("SYS", "mem", 3817865216.0);
    }
    assertEquals(
        Stream.of(
                "{category:config, time:'2026-03-08T10:00:00Z', counts:{a:3}}",
                "{category:接口, time:'2026-03-08T10:00:00Z', counts:{a:5}}",
                "{category:config, time:'2026-03-08T10:01:00Z', counts:{a:7}}",
                "{category:SYS, time:'2026-03-08T10:01:00.250Z', gauges:{mem:3.817865216E9}}")
            .map(text -> JsonParser.parseString(text).toString())
            .collect(toSet()),
        rig.events().stream().map(JsonObject::toString).collect(toSet()));
  }

  @Test
  void anIdleServiceNamesItselfInEachReportOfItsHolds() throws Exception {
    try (Tallymeter producer = rig.builder.service("结算").env("prod").build()) {
      producer.hold("config", "k");
      for (int day = 0; day < 5; day++) {
        producer.flush();
        String want = "{category:config, time:'%sT10:00:00Z', counts:{k:0}, service:结算, env:prod}";
        assertEquals(
            JsonParser.parseString(String.format(want, LocalDate.of(2026, 3, 8 + day))),
            rig.events().get(day));
        rig.millis.addAndGet(86_400_000);
      }
    }
  }

  @Test
  void namesThatTheConsumerWouldIgnoreAreRefused() {
    for (String name : List.of("x".repeat(257), "字".repeat(86), HALF_A_PAIR)) {
      assertThrows(IllegalArgumentException.class, new Rig(true).builder.service(name)::build);
      assertThrows(IllegalArgumentException.class, new Rig(true).builder.env(name)::build);
    }
    rig.builder.service("x".repeat(256)).env("").build().close();
  }

  @Test
  void eachBadUseIsDroppedAlone() {
    Tallymeter producer = rig.builder.build();
    Stream.of("", null, HALF_A_PAIR, "字".repeat(342)).forEach(key -> producer.count("c", key));
    Stream.of("a:b", "a b", "x".repeat(65), "½").forEach(c -> producer.count(c, "k"));
    Stream.of(-1L, MAX + 1).forEach(n -> producer.count("c", "k", n));
    producer.gauge("c", "k", Double.NaN);
    producer.hold("c", null);
    producer.release("c", null);
    producer.release("c", "never held");
    producer.count("c", "good");
    producer.close();
    assertEquals(Map.of("good", 1L), rig.sums());
    assertEquals(12, producer.dropped());
  }

  @Test
  void recordsStayWithinTheLimits() {
    Map<String, Long> want = new HashMap<>();
    try (Tallymeter producer = rig.builder.build()) {
      for (int i = 0; i < 25_400; i++) {
        String key = i < 25_000 ? "" + i : "\u0001".repeat(1019) + i;
        producer.count(i < 25_000 ? "short" : "long", key);
        want.put(key, 1L);
      }
      IntStream.range(0, 3).forEach(i -> producer.count("c", "huge", MAX));
      want.put("huge", 3 * MAX);
    }
    assertEquals(want, rig.sums());
    rig.kafka.history().forEach(record -> assertTrue(record.value().length < 1_000_000));
    for (JsonObject event : rig.events()) {
      JsonObject counts = event.getAsJsonObject("counts");
      assertTrue(counts.size() <= 10_000);
      counts.asMap().values().forEach(n -> assertTrue(n.getAsLong() <= MAX));
    }
  }

  @Test
  void theFullBufferDropsNewKeysButNoHold() throws Exception {
    try (Tallymeter producer = rig.builder.bufferBytes(2 * 130).build()) {
      producer.flush();
      Stream.of("a", "b", "c", "a").forEach(key -> producer.count("c", key, 5));
      producer.hold("c", "h");
      producer.flush();
      assertEquals(Map.of("a", 10L, "b", 5L, "h", 0L), rig.sums());
      assertEquals(5, producer.dropped());
    }
  }

  @Test
  void keysHeldFor60DaysAreReportedOnEach() throws Exception {
    Instant began = Instant.ofEpochMilli(rig.millis.get());
    try (Tallymeter producer = rig.builder.build()) {
      producer.hold("config", "k");
      producer.hold("config", "k");
      producer.release("config", "k");
      for (int i = 0; i < 60 * 24 * 3; i++) {
        producer.flush();
        rig.millis.addAndGet(20 * 60_000);
      }
      producer.release("config", "k");
      rig.millis.addAndGet(2 * 86_400_000);
    }
    assertEquals(Map.of("k", 0L), rig.sums());
    assertTrue(rig.events().size() <= 60 * 24 + 2);
    for (String offset : List.of("-12:00", "Z", "+05:45", "+14:00")) {
      ZoneId zone = ZoneId.of(offset);
      LocalDate first = LocalDate.ofInstant(began, zone);
      Set<LocalDate> days =
          rig.events().stream()
              .map(e -> LocalDate.ofInstant(Instant.parse(e.get("time").getAsString()), zone))
              .collect(toSet());
      assertEquals(first.datesUntil(first.plusDays(61)).collect(toSet()), days);
    }
  }

  @Test
  void recordsOfUnknownFateAreNotSentAgain() throws Exception {
    Rig silent = new Rig(false);
    Tallymeter producer = silent.builder.timeout(Duration.ofMillis(100)).build();
    producer.count("c", "a", 4);
    do {
      assertThrows(DeliveryException.class, producer::flush);
    } while (!silent.kafka.errorNext(new KafkaException("the reply was lost")));
    producer.count("c", "b", 2);
    while (silent.events().size() < 2) {
      assertThrows(DeliveryException.class, producer::flush);
    }
    producer.close();
    assertEquals(Map.of("a", 4L, "b", 2L), silent.sums());
    assertEquals(6, producer.dropped());
  }

  @Test
  void usesWaitUntilTheClientCanBeMade() throws Exception {
    int[] failures = {2};
    rig.builder.open =
        config -> {
          if (failures[0]-- > 0) {
            throw new KafkaException("no resolvable bootstrap address");
          }
          return rig.kafka;
        };
    try (Tallymeter producer = rig.builder.build()) {
      for (int i = 0; i < 2; i++) {
        producer.count("c", "a");
        assertThrows(DeliveryException.class, producer::flush);
      }
    }
    assertEquals(Map.of("a", 2L), rig.sums());
  }

  @Test
  void threadsCountWhileTheBackgroundSends() throws Exception {
    try (Tallymeter producer = rig.builder.interval(Duration.ofMillis(1)).build()) {
      IntStream.range(0, 100_000).parallel().forEach(i -> producer.count("c", "a"));
      while (!rig.sums().equals(Map.of("a", 100_000L))) {
        Thread.sleep(10);
      }
      assertEquals(0, producer.dropped());
    }
  }

  @Test
  void countingSurvivesKafkaBeingDownAndClose() throws Exception {
    try (Socket unused = new Socket()) {
      unused.bind(new InetSocketAddress(InetAddress.getByName("127.0.0.1"), 0));
      Tallymeter producer =
          Tallymeter.builder("127.0.0.1:" + unused.getLocalPort())
              .timeout(Duration.ofMillis(200))
              .build();
      producer.count("c", "a", 3);
      assertThrows(DeliveryException.class, producer::flush);
      Reading reading = new Reading("s", "", "", Instant.now()).erase();
      assertThrows(DeliveryException.class, () -> producer.reading(reading));
      producer.count("c", "a", 4);
      producer.close();
      producer.count("c", "a", 5);
      producer.close();
      assertEquals(12, producer.dropped());
    }
  }
}
