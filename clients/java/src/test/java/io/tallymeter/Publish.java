package io.tallymeter;

import com.google.gson.Gson;
import com.google.gson.annotations.SerializedName;
import java.math.BigDecimal;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.time.OffsetDateTime;
import java.util.List;
import java.util.Map;

/**
 * Plays a script of calls for the test of all languages, then prints the dropped count.
 *
 * <p>Usage: Publish BROKERS USAGE_TOPIC READINGS_TOPIC SCRIPT
 */
final class Publish {
  static final class Script {
    String service;
    String env;
    List<Call> counts;
    List<Call> holds;
    List<Call> gauges;
    List<Fields> readings;
  }

  static final class Call {
    String category;
    String key;

    @SerializedName("n")
    long uses;

    double value;
  }

  static final class Fields {
    String site;
    String meter;
    String address;
    String time;
    BigDecimal value;
    Map<String, BigDecimal> values = Map.of();
    Map<String, String> attributes = Map.of();
    boolean erase;

    Reading reading() {
      Reading reading = new Reading(site, meter, address, OffsetDateTime.parse(time).toInstant());
      values.forEach(reading::value);
      attributes.forEach(reading::attribute);
      return erase ? reading.erase() : reading.value(value);
    }
  }

  public static void main(String[] args) throws Exception {
    Script script = new Gson().fromJson(Files.readString(Path.of(args[3])), Script.class);
    Tallymeter producer =
        Tallymeter.builder(args[0])
            .service(script.service)
            .env(script.env)
            .usageTopic(args[1])
            .readingsTopic(args[2])
            .timeout(Duration.ofSeconds(60))
            .build();
    script.counts.forEach(call -> producer.count(call.category, call.key, call.uses));
    script.holds.forEach(call -> producer.hold(call.category, call.key));
    producer.reading(script.readings.stream().map(Fields::reading).toArray(Reading[]::new));
    producer.flush();
    script.gauges.forEach(call -> producer.gauge(call.category, call.key, call.value));
    System.out.println(producer.dropped());
    // No close: the JVM must exit by itself, and send the gauges as it does.
  }
}
