package io.tallymeter;

import static java.lang.System.Logger.Level.WARNING;
import static java.util.concurrent.TimeUnit.NANOSECONDS;
import static java.util.concurrent.TimeUnit.SECONDS;

import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.Future;
import java.util.concurrent.RejectedExecutionException;
import java.util.concurrent.ScheduledThreadPoolExecutor;
import java.util.concurrent.TimeoutException;
import org.apache.kafka.clients.producer.ProducerRecord;

/**
 * Moves the buffer to Kafka on a daemon thread, one round of records at a time, so that an outage
 * fills only the bounded buffer. Each record is handed to the client once. Only the client may
 * retry, because Kafka spots its repeats.
 */
final class Sender {
  private static final System.Logger LOG = System.getLogger("io.tallymeter");

  private final Buffer buffer;
  private final Connection connection;
  private final String topic;
  private final Map<String, String> labels;
  private final ScheduledThreadPoolExecutor thread =
      new ScheduledThreadPoolExecutor(1, Sender::daemon);

  // Guarded by this, which the thread has for the whole of a round.
  private List<UsageRecord> unsent = List.of();
  private long logged;

  Sender(
      Buffer buffer,
      Connection connection,
      String topic,
      Map<String, String> labels,
      Duration interval) {
    this.buffer = buffer;
    this.connection = connection;
    this.topic = topic;
    this.labels = labels;
    thread.setRemoveOnCancelPolicy(true);
    thread.scheduleWithFixedDelay(this::tick, interval.toNanos(), interval.toNanos(), NANOSECONDS);
  }

  void flush(Duration timeout) throws DeliveryException {
    Future<?> round;
    try {
      round = thread.submit(this::sendAll);
    } catch (RejectedExecutionException closed) {
      return; // close has settled everything
    }
    try {
      await(topic, round, System.nanoTime() + timeout.toNanos());
    } finally {
      round.cancel(false);
    }
  }

  void close(Duration timeout) {
    buffer.close();
    // A host that is shutting down often has this set, which would cut the last flush short.
    boolean interrupted = Thread.interrupted();
    String reason = "the producer is closed";
    try {
      flush(timeout);
    } catch (DeliveryException e) {
      reason = e.getMessage();
    }
    interrupted |= Thread.interrupted();
    thread.shutdownNow();
    connection.close();
    dropRest(reason);
    if (interrupted) {
      Thread.currentThread().interrupt();
    }
  }

  static void await(String topic, Future<?> answer, long deadline) throws DeliveryException {
    try {
      answer.get(deadline - System.nanoTime(), NANOSECONDS);
    } catch (ExecutionException e) {
      throw new DeliveryException(topic, e.getCause());
    } catch (TimeoutException e) {
      throw new DeliveryException(topic, new TimeoutException("is it up, with that topic?"));
    } catch (InterruptedException e) {
      Thread.currentThread().interrupt();
      throw new DeliveryException(topic, e);
    }
  }

  private synchronized void tick() {
    try {
      sendAll();
    } catch (Exception e) { // one that escaped would end the schedule
      LOG.log(WARNING, "cannot send uses to {0}: {1}", topic, e);
    }
    logDrops();
  }

  private synchronized Void sendAll() throws Exception {
    sendRound();
    unsent = buffer.take();
    sendRound();
    return null;
  }

  private void sendRound() throws Exception {
    if (unsent.isEmpty()) {
      return;
    }
    // While Kafka or the topic is not there this throws, and the records wait for the next round.
    connection.client().partitionsFor(topic);
    List<UsageRecord> records = unsent;
    unsent = List.of();
    List<Future<?>> answers = new ArrayList<>();
    records.forEach(record -> answers.add(send(record)));
    Exception failure = null;
    for (int i = 0; i < records.size(); i++) {
      try {
        // Once close has interrupted, only the answers that are already here count.
        answers.get(i).get(thread.isShutdown() ? 0 : Integer.MAX_VALUE, SECONDS);
      } catch (ExecutionException | InterruptedException | TimeoutException e) {
        failure = e.getCause() instanceof Exception ? (Exception) e.getCause() : e;
        buffer.drop(records.get(i).weight, "Kafka did not confirm them: " + failure);
        buffer.renewHolds();
      }
    }
    if (failure != null) {
      throw failure;
    }
  }

  private Future<?> send(UsageRecord record) {
    try {
      return connection.client().send(new ProducerRecord<>(topic, record.value(labels)));
    } catch (RuntimeException e) {
      return CompletableFuture.failedFuture(e);
    }
  }

  private synchronized void dropRest(String reason) {
    unsent.forEach(record -> buffer.drop(record.weight, reason));
    unsent = List.of();
    buffer.take().forEach(record -> buffer.drop(record.weight, reason));
    logDrops();
  }

  private void logDrops() {
    if (buffer.dropped() > logged) {
      logged = buffer.dropped();
      LOG.log(WARNING, "{0} uses dropped so far; last cause: {1}", logged, buffer.dropReason());
    }
  }

  private static Thread daemon(Runnable work) {
    Thread thread = new Thread(work, "tallymeter");
    thread.setDaemon(true);
    return thread;
  }
}
