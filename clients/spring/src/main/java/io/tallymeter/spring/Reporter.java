package io.tallymeter.spring;

import static java.util.concurrent.TimeUnit.MILLISECONDS;

import io.tallymeter.Tallymeter;
import java.io.IOException;
import java.net.InetSocketAddress;
import java.net.Socket;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.Executors;
import java.util.concurrent.ScheduledExecutorService;
import java.util.concurrent.TimeoutException;
import org.apache.commons.logging.Log;
import org.apache.commons.logging.LogFactory;
import org.apache.kafka.common.utils.Utils;
import org.springframework.beans.factory.DisposableBean;

/**
 * Counts each stored property that was read, once an interval, on a thread of its own. It also
 * holds the key until shutdown, since the application may keep the value and never ask again.
 */
final class Reporter implements DisposableBean {
  private static final Log LOG = LogFactory.getLog("io.tallymeter");
  private static final int CONNECT_MILLIS = 1000;

  private record Key(String category, String name) {}

  private final Settings settings;
  private final Tallymeter client;
  private final SpringStores springStores;
  private final ScheduledExecutorService thread =
      Executors.newSingleThreadScheduledExecutor(Reporter::daemon);

  // Only the thread uses these.
  private final Map<Key, StoredProperty> properties = new HashMap<>();
  private final Set<Key> knownPrefixes = new HashSet<>();

  Reporter(Settings settings, Tallymeter client, SpringStores springStores) {
    this.settings = settings;
    this.client = client;
    this.springStores = springStores;
    thread.scheduleWithFixedDelay(this::report, 0, settings.interval().toMillis(), MILLISECONDS);
  }

  /** Sends the last reads. It waits for that only while a broker accepts connections. */
  @Override
  public void destroy() throws InterruptedException {
    CompletableFuture<Void> mayExit = new CompletableFuture<>();
    thread.execute(
        () -> {
          report();
          if (settings.brokers().parallelStream().noneMatch(Reporter::acceptsConnections)) {
            LOG.warn("Tallymeter's last counts are not sent, because Kafka is down");
            mayExit.complete(null);
          }
          client.close();
          mayExit.complete(null);
        });
    thread.shutdown();
    try {
      mayExit.get(settings.timeout().toMillis(), MILLISECONDS);
    } catch (ExecutionException | TimeoutException e) {
      LOG.warn("Kafka has not confirmed Tallymeter's last counts within tallymeter.timeout");
    }
  }

  private void report() {
    List<Store> stores = new ArrayList<>(Store.LOADED.values());
    logFailure(() -> stores.addAll(springStores.list()));
    stores.forEach(store -> logFailure(() -> report(store)));
    stores.forEach(store -> knownPrefixes.add(prefixOf(store)));
  }

  private void report(Store store) {
    String category = settings.category(store.kind());
    boolean listedBefore = knownPrefixes.contains(prefixOf(store));
    for (String name : store.names().get()) {
      Key key = new Key(category, store.prefix() + name);
      StoredProperty property =
          properties.computeIfAbsent(key, k -> new StoredProperty(name, listedBefore));
      boolean held = property.wasCounted();
      if (property.takeRead(Reads.ALL, store.readWhole())) {
        client.count(category, key.name());
        if (!held) {
          client.hold(category, key.name());
        }
      }
    }
  }

  private Key prefixOf(Store store) {
    return new Key(settings.category(store.kind()), store.prefix());
  }

  /** A source may change while it is listed. Its reads are then counted in the next report. */
  private static void logFailure(Runnable work) {
    try {
      work.run();
    } catch (RuntimeException e) {
      LOG.warn("Tallymeter could not list a property source, and will try again: " + e);
    }
  }

  private static boolean acceptsConnections(String broker) {
    String host = Utils.getHost(broker);
    Integer port = Utils.getPort(broker);
    if (host == null || port == null) {
      return false;
    }
    try (Socket socket = new Socket()) {
      socket.connect(new InetSocketAddress(host, port), CONNECT_MILLIS);
      return true;
    } catch (IOException | IllegalArgumentException e) {
      return false;
    }
  }

  private static Thread daemon(Runnable work) {
    Thread thread = new Thread(work, "tallymeter-properties");
    thread.setDaemon(true);
    return thread;
  }
}
