package io.tallymeter;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertNull;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.math.BigDecimal;
import java.time.Instant;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.junit.jupiter.api.Test;

class ReadingTest {
  private static final Instant TIME = Instant.parse("2026-03-08T00:00:00Z");
  private final Rig rig = new Rig(true);

  private static Reading of(String value) {
    return new Reading("S1", "M1", "310115", TIME).value(new BigDecimal(value));
  }

  @Test
  void readingsAreExactAndKeyedBySeries() throws Exception {
    String digits = "1234567890123456789.0123456789012345678";
    try (Tallymeter producer = rig.builder.build()) {
      producer.reading(of(digits + "00"), new Reading(null, "表😀", "", TIME).erase());
    }
    assertEquals("2:S12:M16:310115", new String(rig.kafka.history().get(0).key(), UTF_8));
    assertEquals("0:7:表😀0:", new String(rig.kafka.history().get(1).key(), UTF_8));
    assertEquals(digits, rig.events().get(0).get("value").getAsString());
    assertNull(rig.kafka.history().get(0).timestamp());
  }

  @Test
  void oneBadReadingStopsTheWholeCall() {
    Map<Reading, String> causes = new HashMap<>();
    for (String value : List.of("0." + "1".repeat(39), "1e-39", "2e38", "1e999999999")) {
      causes.put(of(value), "38 digits");
    }
    causes.put(new Reading("", null, "", TIME).erase(), "site, meter or address");
    causes.put(new Reading("字".repeat(86), "", "", TIME).erase(), "site is longer");
    causes.put(new Reading("s", "", "", null).erase(), "time must be set");
    causes.put(new Reading("s", "", "", TIME), "or erase must be set");
    causes.put(of("1").attribute("a", "x".repeat(4096)), "4096 bytes");
    try (Tallymeter producer = rig.builder.build()) {
      causes.forEach(
          (bad, cause) -> {
            String message =
                assertThrows(IllegalArgumentException.class, () -> producer.reading(of("1"), bad))
                    .getMessage();
            assertTrue(message.startsWith("reading 2: ") && message.contains(cause), message);
          });
    }
    assertEquals(List.of(), rig.events());
  }
}
