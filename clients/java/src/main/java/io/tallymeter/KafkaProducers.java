package io.tallymeter;

import static java.lang.System.Logger.Level.DEBUG;

import java.lang.reflect.Constructor;
import java.lang.reflect.InvocationTargetException;
import java.util.Map;
import org.apache.kafka.clients.ApiVersions;
import org.apache.kafka.clients.ClientUtils;
import org.apache.kafka.clients.KafkaClient;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.Producer;
import org.apache.kafka.clients.producer.ProducerConfig;
import org.apache.kafka.clients.producer.internals.ProducerInterceptors;
import org.apache.kafka.clients.producer.internals.ProducerMetadata;
import org.apache.kafka.common.KafkaException;
import org.apache.kafka.common.internals.ClusterResourceListeners;
import org.apache.kafka.common.requests.MetadataRequest;
import org.apache.kafka.common.serialization.Serializer;
import org.apache.kafka.common.utils.Time;
import org.apache.kafka.common.utils.internals.LogContext;

/**
 * Makes Kafka producers that never create a topic.
 *
 * <p>A KafkaProducer asks the broker to create each topic that it looks up, and has no setting
 * against that. Checking first that the topic exists would not do, because the producer also looks
 * topics up in the background, which brings a deleted one back. So it is given its own source of
 * metadata requests, through a constructor that is not public. Where the library's internals
 * differ, checking first is the best that is left.
 */
final class KafkaProducers {
  private static final System.Logger LOG = System.getLogger("io.tallymeter");

  private KafkaProducers() {}

  static Producer<byte[], byte[]> open(Map<String, Object> settings) {
    try {
      return ExistingTopics.producer(new ProducerConfig(settings));
    } catch (InvocationTargetException e) {
      throw e.getCause() instanceof KafkaException
          ? (KafkaException) e.getCause()
          : new KafkaException(e.getCause());
    } catch (ReflectiveOperationException | LinkageError e) {
      LOG.log(DEBUG, "kafka-clients is not version 4.4, so topics are checked first: {0}", e);
      return new TopicCheckingProducer(settings);
    }
  }

  /** All use of the library's internals is here, so that another version fails only this class. */
  private static final class ExistingTopics extends ProducerMetadata {
    private ExistingTopics(ProducerConfig config) {
      super(
          config.getLong(ProducerConfig.RETRY_BACKOFF_MS_CONFIG),
          config.getLong(ProducerConfig.RETRY_BACKOFF_MAX_MS_CONFIG),
          config.getLong(ProducerConfig.METADATA_MAX_AGE_CONFIG),
          config.getLong(ProducerConfig.METADATA_MAX_IDLE_CONFIG),
          new LogContext("[Tallymeter] "),
          new ClusterResourceListeners());
    }

    @SuppressWarnings("unchecked") // the settings name serializers of byte arrays
    static Producer<byte[], byte[]> producer(ProducerConfig config)
        throws ReflectiveOperationException {
      Constructor<?> constructor =
          KafkaProducer.class.getDeclaredConstructor(
              ProducerConfig.class,
              Serializer.class,
              Serializer.class,
              ProducerMetadata.class,
              KafkaClient.class,
              ProducerInterceptors.class,
              ApiVersions.class,
              Time.class);
      if (!constructor.trySetAccessible()) {
        throw new IllegalAccessException("the module of KafkaProducer is not open");
      }
      ProducerMetadata metadata = new ExistingTopics(config);
      // KafkaProducer does this only for metadata that it has made itself.
      ClientUtils.maybeBootstrapMetadataSynchronously(
          config, config.getList(ProducerConfig.BOOTSTRAP_SERVERS_CONFIG), metadata);
      return (Producer<byte[], byte[]>)
          constructor.newInstance(
              config, null, null, metadata, null, null, new ApiVersions(), Time.SYSTEM);
    }

    @Override
    public synchronized MetadataRequest.Builder newMetadataRequestBuilder() {
      return withoutCreation(super.newMetadataRequestBuilder());
    }

    @Override
    public synchronized MetadataRequest.Builder newMetadataRequestBuilderForNewTopics() {
      return withoutCreation(super.newMetadataRequestBuilderForNewTopics());
    }

    private static MetadataRequest.Builder withoutCreation(MetadataRequest.Builder request) {
      return new MetadataRequest.Builder(request.topics(), false);
    }
  }
}
