package io.tallymeter;

import static io.tallymeter.Name.require;

import java.time.Duration;
import java.util.HashMap;
import java.util.Map;
import java.util.function.Function;
import org.apache.kafka.clients.producer.Producer;
import org.apache.kafka.clients.producer.ProducerConfig;
import org.apache.kafka.common.KafkaException;
import org.apache.kafka.common.serialization.ByteArraySerializer;

/**
 * The idempotent Kafka client. It is made on first use, because making it fails while the brokers'
 * names do not resolve, and the host must start all the same.
 */
final class Connection {
  private final Map<String, Object> config = new HashMap<>();
  private final Function<Map<String, Object>, Producer<byte[], byte[]>> open;
  private Producer<byte[], byte[]> client;
  private boolean closed;

  Connection(
      Map<String, Object> settings,
      Duration timeout,
      Function<Map<String, Object>, Producer<byte[], byte[]>> open) {
    this.open = open;
    require(!settings.containsKey("transactional.id"), "transactional.id is not supported");
    config.put("max.block.ms", timeout.toMillis());
    config.putAll(settings);
    config.put("key.serializer", ByteArraySerializer.class);
    config.put("value.serializer", ByteArraySerializer.class);
    config.put("enable.idempotence", true);
    config.put("acks", "all");
    // Giving up on a record renumbers the others, after which Kafka cannot spot their repeats.
    config.put("delivery.timeout.ms", Integer.MAX_VALUE);
    config.put("retries", Integer.MAX_VALUE);
    config.put("partitioner.ignore.keys", false);
    config.remove("partitioner.class");
    new ProducerConfig(config); // throws for a wrong setting
  }

  synchronized Producer<byte[], byte[]> client() {
    if (closed) {
      throw new KafkaException("the producer is closed");
    }
    if (client == null) {
      client = open.apply(config);
    }
    return client;
  }

  synchronized void close() {
    closed = true;
    if (client != null) {
      client.close(Duration.ZERO);
    }
  }
}
