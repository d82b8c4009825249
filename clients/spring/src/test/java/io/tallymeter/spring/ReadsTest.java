package io.tallymeter.spring;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertTrue;

import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

class ReadsTest {
  private final Reads reads = new Reads(10);

  @ParameterizedTest
  @CsvSource({
    // asked for, stored, added later, is read
    "pool.max-size, pool.maxSize, false, true",
    "pool.max-size, POOL.max_size, false, true",
    "pool.max-size, pool.max.size, false, false",
    "hosts, hosts[2].port, false, true",
    "routes.ab, routes.a/b, false, true",
    "超时, 超时, false, true",
    "超时, 重试, false, false",
    "pool, pool.dead, false, false",
    "pool, pool.retry.limit, true, true",
    "pool, pools.limit, true, false",
  })
  void theStoredNameIsFoundFromTheNameAskedFor(
      String asked, String stored, boolean addedLater, boolean isRead) {
    reads.note(asked);
    assertEquals(isRead, new StoredProperty(stored, addedLater).takeRead(reads, false));
  }

  @Test
  void oneReadIsTakenOnce() {
    StoredProperty property = new StoredProperty("key", false);
    reads.note("key");
    assertTrue(property.takeRead(reads, false));
    assertFalse(property.takeRead(reads, false));
  }

  @Test
  void endlessNamesAreForgottenAndHideNoStoredName() {
    StoredProperty property = new StoredProperty("key", false);
    assertFalse(property.takeRead(reads, false));
    for (int i = 0; i < 100; i++) {
      reads.note("user." + i);
    }
    reads.note("key");
    assertTrue(property.takeRead(reads, false));
    assertEquals(Reads.NEVER, reads.lastRead("user.99"));
  }
}
