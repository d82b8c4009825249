package io.tallymeter.spring;

import org.springframework.boot.context.event.ApplicationEnvironmentPreparedEvent;
import org.springframework.boot.context.logging.LoggingApplicationListener;
import org.springframework.context.ApplicationListener;
import org.springframework.core.Ordered;

/** Starts to listen before any file is loaded, since loading reads properties too. */
final class EnvironmentListener
    implements ApplicationListener<ApplicationEnvironmentPreparedEvent>, Ordered {
  @Override
  public void onApplicationEvent(ApplicationEnvironmentPreparedEvent event) {
    ListeningSource.putFirst(event.getEnvironment());
    // Spring Cloud applies these in the same step in which it puts remote sources first.
    Reads.ALL.notePrefix("logging.level.");
    Reads.ALL.notePrefix("logging.group.");
  }

  @Override
  public int getOrder() {
    return HIGHEST_PRECEDENCE;
  }

  /** Listens to the sources that were just loaded, before logging reads from them. */
  static final class AfterFiles
      implements ApplicationListener<ApplicationEnvironmentPreparedEvent>, Ordered {
    @Override
    public void onApplicationEvent(ApplicationEnvironmentPreparedEvent event) {
      ListeningSource.putFirst(event.getEnvironment());
      ListeningMap.putBeneathFiles(event.getEnvironment());
    }

    @Override
    public int getOrder() {
      return LoggingApplicationListener.DEFAULT_ORDER - 1;
    }
  }
}
