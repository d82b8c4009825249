import java.nio.ByteBuffer;
import java.time.Duration;
import java.util.Properties;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.atomic.AtomicLong;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.StoreQueryParameters;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.kstream.Consumed;
import org.apache.kafka.streams.kstream.Materialized;
import org.apache.kafka.streams.kstream.TimeWindows;
import org.apache.kafka.streams.state.QueryableStoreTypes;

/**
 * The Kafka Streams baseline: counts events by key and day, exactly once.
 *
 * <p>Arguments: broker, topic, application ID, state folder, number of events. It is timed from
 * its first event to its last, so its final commit is free.
 */
public final class CountByDay {
  public static void main(String[] args) throws Exception {
    Properties settings = new Properties();
    settings.put("bootstrap.servers", args[0]);
    settings.put("application.id", args[2]);
    settings.put("state.dir", args[3]);
    settings.put("processing.guarantee", "exactly_once_v2");
    settings.put("num.stream.threads", Runtime.getRuntime().availableProcessors());
    settings.put("statestore.cache.max.bytes", 256L << 20);
    // The default of 100 ms would empty the cache ten times a second.
    settings.put("commit.interval.ms", 1000);
    settings.put("max.poll.records", 10_000);

    long events = Long.parseLong(args[4]);
    AtomicLong seen = new AtomicLong();
    CountDownLatch done = new CountDownLatch(1);
    StreamsBuilder builder = new StreamsBuilder();
    builder
        .stream(
            args[1],
            Consumed.with(Serdes.String(), Serdes.ByteArray())
                .withTimestampExtractor((record, previous) -> millisOf((byte[]) record.value())))
        .peek(
            (key, value) -> {
              long n = seen.incrementAndGet();
              if (n == 1) {
                System.out.println("begun");
              } else if (n == events) {
                System.out.println("finished");
                done.countDown();
              }
            })
        .groupByKey()
        .windowedBy(TimeWindows.ofSizeAndGrace(Duration.ofDays(1), Duration.ofDays(29)))
        .count(Materialized.as("counts"));

    try (KafkaStreams streams = new KafkaStreams(builder.build(), settings)) {
      streams.setStateListener(
          (now, before) -> {
            if (now == KafkaStreams.State.REBALANCING && seen.get() > 0) {
              System.out.println("a rebalance fell inside the timed run");
              Runtime.getRuntime().halt(1);
            }
          });
      streams.start();
      done.await();
      Thread.sleep(3000); // for the last event to be counted and committed
      var query = StoreQueryParameters.fromNameAndType("counts", QueryableStoreTypes.<String, Long>windowStore());
      try (var counts = streams.store(query).all()) {
        counts.forEachRemaining(c -> System.out.println("count " + c.key.key() + " " + c.value));
      }
    }
  }

  /** Reads the time of a UsageEvent that has only a key and a time, to the second. */
  private static long millisOf(byte[] event) {
    ByteBuffer in = ByteBuffer.wrap(event);
    in.position(2 + event[1] + 3); // past the key, and the tags and length before the seconds
    long seconds = 0;
    for (int shift = 0; ; shift += 7) {
      byte b = in.get();
      seconds |= (long) (b & 0x7f) << shift;
      if (b >= 0) {
        return seconds * 1000;
      }
    }
  }
}
