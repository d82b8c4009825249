package io.tallymeter;

import static java.util.concurrent.TimeUnit.MILLISECONDS;

import java.time.Duration;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.Future;
import java.util.concurrent.TimeoutException;
import org.apache.kafka.clients.admin.Admin;
import org.apache.kafka.clients.producer.Callback;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerConfig;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.clients.producer.RecordMetadata;
import org.apache.kafka.common.KafkaException;
import org.apache.kafka.common.PartitionInfo;
import org.apache.kafka.common.errors.InterruptException;
import org.apache.kafka.common.errors.UnknownTopicOrPartitionException;

/**
 * A producer that looks a topic up only once it is known to exist, since the look-up would create
 * it. It uses only the library's public API, so it works with the version that a framework such as
 * Spring Boot chooses. It may still bring back a topic that is deleted later.
 */
final class TopicCheckingProducer extends KafkaProducer<byte[], byte[]> {
  private static final long RETRY_MILLIS = 250;

  private final Admin admin;
  private final long waitMillis;
  private final Set<String> existing = ConcurrentHashMap.newKeySet();

  TopicCheckingProducer(Map<String, Object> settings) {
    super(settings);
    waitMillis = Long.parseLong(settings.get(ProducerConfig.MAX_BLOCK_MS_CONFIG).toString().trim());
    admin = Admin.create(settings);
  }

  @Override
  public List<PartitionInfo> partitionsFor(String topic) {
    awaitTopic(topic);
    return super.partitionsFor(topic);
  }

  @Override
  public Future<RecordMetadata> send(ProducerRecord<byte[], byte[]> record, Callback callback) {
    awaitTopic(record.topic());
    return super.send(record, callback);
  }

  @Override
  public void close(Duration timeout) {
    admin.close(Duration.ZERO);
    super.close(timeout);
  }

  private void awaitTopic(String topic) {
    if (existing.contains(topic)) {
      return;
    }
    long deadline = System.nanoTime() + MILLISECONDS.toNanos(waitMillis);
    try {
      while (!exists(topic, deadline)) {
        Thread.sleep(RETRY_MILLIS);
      }
      existing.add(topic);
    } catch (InterruptedException e) {
      throw new InterruptException(e);
    } catch (TimeoutException e) {
      throw new KafkaException("is Kafka up, with the topic " + topic + "?");
    }
  }

  private boolean exists(String topic, long deadline)
      throws InterruptedException, TimeoutException {
    long left = (deadline - System.nanoTime()) / 1_000_000;
    try {
      admin.describeTopics(List.of(topic)).allTopicNames().get(left, MILLISECONDS);
      return true;
    } catch (ExecutionException e) {
      if (e.getCause() instanceof UnknownTopicOrPartitionException) {
        return false;
      }
      throw new KafkaException(e.getCause());
    }
  }
}
