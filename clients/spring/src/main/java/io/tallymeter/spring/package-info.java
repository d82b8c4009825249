/**
 * Tells Tallymeter which properties a Spring Boot application reads.
 *
 * <p>The application's threads only note the names that they ask for, in {@code Reads}. The {@code
 * Reporter} compares those names with what each {@code Store} holds, on its own thread, and sends
 * the stored names. Where it cannot tell whether a property is read, it counts it, because a key
 * that wrongly looks unused gets deleted.
 */
package io.tallymeter.spring;
