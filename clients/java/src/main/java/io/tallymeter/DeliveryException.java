package io.tallymeter;

/** Kafka refused a record, or did not confirm it in time, in which case it may yet arrive. */
public final class DeliveryException extends Exception {
  private static final long serialVersionUID = 1;

  DeliveryException(String topic, Throwable cause) {
    super("Kafka did not confirm records for \"" + topic + "\": " + cause, cause);
  }
}
