package io.tallymeter.spring;

import io.tallymeter.Tallymeter;
import java.time.Duration;
import java.time.temporal.ChronoUnit;
import java.util.List;
import java.util.Map;
import org.springframework.boot.context.properties.bind.Binder;
import org.springframework.boot.context.properties.bind.DefaultValue;
import org.springframework.boot.convert.DurationUnit;
import org.springframework.core.env.Environment;

/** The properties under "tallymeter", which docs/producers.md describes. */
record Settings(
    @DefaultValue List<String> brokers,
    String service,
    String env,
    @DefaultValue("config-usage") String topic,
    @DefaultValue("") String prefix,
    @DefaultValue Map<Store.Kind, String> categories,
    @DefaultValue("5") @DurationUnit(ChronoUnit.SECONDS) Duration interval,
    @DefaultValue("5") @DurationUnit(ChronoUnit.SECONDS) Duration timeout,
    @DefaultValue Map<String, String> kafka) {

  static Settings from(Environment environment) {
    return Binder.get(environment).bindOrCreate("tallymeter", Settings.class);
  }

  String category(Store.Kind kind) {
    return categories.getOrDefault(kind, kind.defaultCategory);
  }

  Tallymeter newClient(Environment environment) {
    String application = environment.getProperty("spring.application.name");
    String fallback = application != null ? application : environment.getProperty("app.id");
    Tallymeter.Builder builder =
        Tallymeter.builder(String.join(",", brokers))
            .service(service != null ? service : fallback)
            .env(env)
            .usageTopic(topic)
            .interval(interval)
            .timeout(timeout)
            .flushAtExit(false)
            // Kafka's client logs each attempt, by default once a second throughout an outage.
            .kafka("reconnect.backoff.max.ms", 30_000);
    kafka.forEach(builder::kafka);
    return builder.build();
  }
}
