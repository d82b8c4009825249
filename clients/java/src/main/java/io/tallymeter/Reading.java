package io.tallymeter;

import static io.tallymeter.Name.require;
import static io.tallymeter.Name.utf8Size;
import static java.nio.charset.StandardCharsets.UTF_8;

import com.google.gson.JsonObject;
import java.math.BigDecimal;
import java.math.MathContext;
import java.time.Instant;
import java.util.LinkedHashMap;
import java.util.Map;
import java.util.Set;
import org.apache.kafka.clients.producer.ProducerRecord;

/** One meter reading. It is checked when it is sent. */
public final class Reading {
  private static final int MAX_NAME_BYTES = 256;
  private static final int MAX_FIELDS = 32;
  private static final int MAX_ATTRIBUTE_BYTES = 4096;
  private static final MathContext DIGITS = new MathContext(38);
  private static final BigDecimal SMALLEST = new BigDecimal("1e-38");
  private static final BigDecimal LARGEST = new BigDecimal("1e38");
  private static final Instant FIRST = Instant.parse("0001-01-01T00:00:00Z");
  private static final Instant END = Instant.parse("+10000-01-01T00:00:00Z");

  private final Map<String, String> series = new LinkedHashMap<>();
  private final Map<String, BigDecimal> values = new LinkedHashMap<>();
  private final Map<String, String> attributes = new LinkedHashMap<>();
  private final Instant time;
  private BigDecimal value;
  private boolean erase;

  /** Site, meter and address name the series; up to two of them may be null or empty. */
  public Reading(String site, String meter, String address, Instant time) {
    series.put("site", site == null ? "" : site);
    series.put("meter", meter == null ? "" : meter);
    series.put("address", address == null ? "" : address);
    this.time = time;
  }

  /** Sets the main value, of up to 38 digits, which are kept exactly. */
  public Reading value(BigDecimal value) {
    this.value = value;
    return this;
  }

  /** Sets a further value, such as that of one tariff. */
  public Reading value(String field, BigDecimal value) {
    values.put(field, value);
    return this;
  }

  /** Sets a text that is stored with the reading. */
  public Reading attribute(String name, String text) {
    attributes.put(name, text);
    return this;
  }

  /** Makes the reading empty its slot. */
  public Reading erase() {
    erase = true;
    return this;
  }

  /** The record has no timestamp, so the client stamps it with the time of sending. */
  ProducerRecord<byte[], byte[]> toRecord(String topic) {
    require(!String.join("", series.values()).isEmpty(), "site, meter or address must be set");
    require(
        time != null && !time.isBefore(FIRST) && time.isBefore(END),
        "time must be set, in the years 1 to 9999");
    require(
        value != null || erase || !values.isEmpty() || !attributes.isEmpty(),
        "value, values, attributes or erase must be set");
    JsonObject json = new JsonObject();
    StringBuilder key = new StringBuilder();
    series.forEach(
        (what, name) -> {
          key.append(utf8Size(what, name, MAX_NAME_BYTES)).append(':').append(name);
          json.addProperty(what, name);
        });
    json.addProperty("time", time.toString());
    if (value != null) {
      json.addProperty("value", decimal("value", value));
    }
    if (!values.isEmpty()) {
      json.add("values", valuesJson());
    }
    if (!attributes.isEmpty()) {
      json.add("attributes", attributesJson());
    }
    if (erase) {
      json.addProperty("erase", true);
    }
    return new ProducerRecord<>(
        topic, key.toString().getBytes(UTF_8), json.toString().getBytes(UTF_8));
  }

  private JsonObject valuesJson() {
    checkNames("values", values.keySet(), MAX_NAME_BYTES);
    JsonObject json = new JsonObject();
    values.forEach((name, number) -> json.addProperty(name, decimal("value " + name, number)));
    return json;
  }

  private JsonObject attributesJson() {
    checkNames("attributes", attributes.keySet(), MAX_ATTRIBUTE_BYTES);
    JsonObject json = new JsonObject();
    int size = 0;
    for (Map.Entry<String, String> attribute : attributes.entrySet()) {
      size += utf8Size("an attribute", attribute.getKey(), MAX_ATTRIBUTE_BYTES);
      size += utf8Size("an attribute", attribute.getValue(), MAX_ATTRIBUTE_BYTES);
      json.addProperty(attribute.getKey(), attribute.getValue());
    }
    require(size <= MAX_ATTRIBUTE_BYTES, "the attributes are longer than 4096 bytes in all");
    return json;
  }

  private static void checkNames(String what, Set<String> names, int limit) {
    require(names.size() <= MAX_FIELDS, "there are more than 32 " + what);
    for (String name : names) {
      String which = "a name in " + what;
      require(utf8Size(which, name, limit) > 0, which + " is empty");
    }
  }

  private static String decimal(String what, BigDecimal number) {
    require(number != null, what + " is null");
    if (number.signum() == 0) {
      return "0";
    }
    BigDecimal rounded = number.round(DIGITS);
    require(
        rounded.compareTo(number) == 0
            && number.abs().compareTo(SMALLEST) >= 0
            && number.abs().compareTo(LARGEST) <= 0,
        what + " must be 0, or a decimal of up to 38 digits from 10^-38 to 10^38");
    return rounded.stripTrailingZeros().toPlainString();
  }
}
