package io.tallymeter;

import static io.tallymeter.Name.require;

import java.time.Duration;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.Future;
import java.util.function.Function;
import java.util.function.LongSupplier;
import org.apache.kafka.clients.producer.Producer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.KafkaException;

/**
 * Publishes uses and readings. Share one among threads; it never keeps the JVM alive.
 *
 * <p>{@code count}, {@code gauge}, {@code hold} and {@code release} never wait for Kafka and never
 * throw: see {@link #dropped}. A null or empty category means "config".
 */
public final class Tallymeter implements AutoCloseable {
  private static final int MAX_LABEL_BYTES = 256;

  private final String readingsTopic;
  private final Duration timeout;
  private final Buffer buffer;
  private final Connection connection;
  private final Sender sender;
  private final Thread exitHook = new Thread(this::flushAtExit, "tallymeter-exit");

  private Tallymeter(Builder settings) {
    readingsTopic = settings.readingsTopic;
    timeout = settings.timeout;
    buffer = new Buffer(settings.bufferBytes, settings.millis);
    connection = new Connection(settings.kafka, timeout, settings.open);
    sender =
        new Sender(buffer, connection, settings.usageTopic, settings.labels(), settings.interval);
    if (settings.flushAtExit) {
      Runtime.getRuntime().addShutdownHook(exitHook);
    }
  }

  /** Starts the settings of a producer for the brokers "host:port,host:port". */
  public static Builder builder(String brokers) {
    require(brokers != null && !brokers.isBlank(), "brokers must not be empty");
    return new Builder().kafka("bootstrap.servers", brokers);
  }

  /** Adds one use of key to the present minute. */
  public void count(String category, String key) {
    count(category, key, 1);
  }

  /** Adds n uses of key, from 0 to 10^12, to the present minute. */
  public void count(String category, String key, long n) {
    buffer.count(category, key, n);
  }

  /** Sets a gauge. Only its last value in each interval is sent. */
  public void gauge(String category, String key, double value) {
    buffer.gauge(category, key, value);
  }

  /** Reports key as in use, now and every hour, until each hold has had its release. */
  public void hold(String category, String key) {
    buffer.hold(category, key);
  }

  /** Ends one hold of key. Without one, it does nothing. */
  public void release(String category, String key) {
    buffer.release(category, key);
  }

  /**
   * Sends readings and waits until Kafka has them all.
   *
   * @throws IllegalArgumentException if one is invalid; none was sent
   * @throws DeliveryException if some may be missing; sending all again is safe, because a reading
   *     overwrites its slot
   */
  public void reading(Reading... readings) throws DeliveryException {
    List<ProducerRecord<byte[], byte[]>> records = new ArrayList<>();
    for (Reading reading : readings) {
      try {
        records.add(reading.toRecord(readingsTopic));
      } catch (IllegalArgumentException e) {
        throw new IllegalArgumentException(
            "reading " + (records.size() + 1) + ": " + e.getMessage(), e);
      }
    }
    long deadline = System.nanoTime() + timeout.toNanos();
    List<Future<?>> answers = new ArrayList<>();
    try {
      for (ProducerRecord<byte[], byte[]> record : records) {
        Future<?> answer = connection.client().send(record);
        answers.add(answer);
        if (answer.isDone()) { // if send timed out, so would each of the rest
          Sender.await(readingsTopic, answer, deadline);
        }
      }
    } catch (KafkaException | IllegalStateException e) {
      throw new DeliveryException(readingsTopic, e);
    }
    for (Future<?> answer : answers) {
      Sender.await(readingsTopic, answer, deadline);
    }
  }

  /**
   * Waits until every use so far is in Kafka or in {@link #dropped}.
   *
   * @throws DeliveryException on a refusal or a timeout; what timed out is still on its way, so do
   *     not count it again
   */
  public void flush() throws DeliveryException {
    sender.flush(timeout);
  }

  /**
   * Returns how many uses were invalid, found no room, or were never confirmed. A gauge, a report
   * of a hold and a count out of range each add 1.
   */
  public long dropped() {
    return buffer.dropped();
  }

  /** Flushes, and counts what Kafka has not confirmed as dropped. */
  @Override
  public void close() {
    sender.close(timeout);
    try {
      Runtime.getRuntime().removeShutdownHook(exitHook);
    } catch (IllegalStateException exiting) {
      // The hook is running, and finds nothing to send.
    }
  }

  // Not close, since the host's own hooks may still be serving requests.
  private void flushAtExit() {
    buffer.renewHolds();
    try {
      flush();
    } catch (DeliveryException e) {
      // java.util.logging has shut down by now.
      System.err.println("tallymeter: uses may be lost at exit: " + e.getMessage());
    }
  }

  /** A producer's settings. */
  public static final class Builder {
    private final Map<String, Object> kafka = new HashMap<>();
    private String usageTopic = "config-usage";
    private String readingsTopic = "meter-readings";
    private Duration interval = Duration.ofSeconds(5);
    private Duration timeout = Duration.ofSeconds(10);
    private long bufferBytes = 16 << 20;
    private String service;
    private String env;
    private boolean flushAtExit = true;
    LongSupplier millis = System::currentTimeMillis;
    Function<Map<String, Object>, Producer<byte[], byte[]>> open = KafkaProducers::open;

    private Builder() {}

    /**
     * Names the program that uses the keys, such as "billing", in at most 256 bytes. Give all of
     * its instances the same name. Null or empty means none, which is the default.
     */
    public Builder service(String service) {
      this.service = service;
      return this;
    }

    /** Names the environment, such as "prod", by the same rules as {@link #service}. */
    public Builder env(String env) {
      this.env = env;
      return this;
    }

    /**
     * Whether the JVM's exit waits for a last flush, for up to the timeout. The default is true.
     * Without it, only flush and close make sure that the last uses are sent.
     */
    public Builder flushAtExit(boolean flush) {
      flushAtExit = flush;
      return this;
    }

    /** The default is "config-usage". */
    public Builder usageTopic(String topic) {
      usageTopic = topic;
      return this;
    }

    /** The default is "meter-readings". */
    public Builder readingsTopic(String topic) {
      readingsTopic = topic;
      return this;
    }

    /** How often uses are sent, and so what a crash can lose. The default is 5 seconds. */
    public Builder interval(Duration interval) {
      this.interval = interval;
      return this;
    }

    /** How long reading, flush and close wait for Kafka. The default is 10 seconds. */
    public Builder timeout(Duration timeout) {
      this.timeout = timeout;
      return this;
    }

    /** The room for unsent sums; each takes its names and 128 bytes. The default is 16 MiB. */
    public Builder bufferBytes(long bytes) {
      bufferBytes = bytes;
      return this;
    }

    /** Passes a setting to the Kafka client, such as one for TLS or SASL. */
    public Builder kafka(String name, Object value) {
      kafka.put(name, value);
      return this;
    }

    /** Works while Kafka is down, and throws only for a wrong setting. */
    public Tallymeter build() {
      require(!usageTopic.isEmpty() && !readingsTopic.isEmpty(), "topics must not be empty");
      require(
          interval.toMillis() > 0 && timeout.toMillis() > 0 && bufferBytes > 0,
          "interval, timeout and bufferBytes must be above 0");
      return new Tallymeter(this);
    }

    private Map<String, String> labels() {
      Map<String, String> labels = new LinkedHashMap<>();
      labels.put("service", service);
      labels.put("env", env);
      labels.values().removeIf(name -> name == null || name.isEmpty());
      // The consumer would ignore a name that fails this check.
      labels.forEach((setting, name) -> Name.utf8Size(setting, name, MAX_LABEL_BYTES));
      return labels;
    }
  }
}
