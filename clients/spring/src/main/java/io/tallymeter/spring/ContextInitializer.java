package io.tallymeter.spring;

import org.apache.commons.logging.Log;
import org.apache.commons.logging.LogFactory;
import org.springframework.beans.factory.config.BeanFactoryPostProcessor;
import org.springframework.beans.factory.support.DefaultSingletonBeanRegistry;
import org.springframework.context.ApplicationContextInitializer;
import org.springframework.context.ConfigurableApplicationContext;
import org.springframework.core.env.ConfigurableEnvironment;
import org.springframework.core.env.PropertySources;

/** Starts the reporter once all sources are there, and before the application's beans are made. */
final class ContextInitializer
    implements ApplicationContextInitializer<ConfigurableApplicationContext> {
  private static final Log LOG = LogFactory.getLog("io.tallymeter");

  @Override
  public void initialize(ConfigurableApplicationContext context) {
    ConfigurableEnvironment environment = context.getEnvironment();
    ListeningSource.putFirst(environment);
    PropertySources sources = environment.getPropertySources();
    if (sources.contains("bootstrap") || sources.contains("refreshArgs")) {
      return; // Spring Cloud makes this context only to load the application's properties.
    }
    // A post-processor that is a ready-made bean runs after all others, such as Apollo's.
    BeanFactoryPostProcessor starter = beans -> start(context);
    context.getBeanFactory().registerSingleton("tallymeterStarter", starter);
  }

  private static void start(ConfigurableApplicationContext context) {
    ListeningSource.putFirst(context.getEnvironment());
    try {
      Settings settings = Settings.from(context.getEnvironment());
      if (settings.brokers().isEmpty()) {
        LOG.info("Tallymeter counts nothing, because tallymeter.brokers is not set");
        return;
      }
      Reporter reporter =
          new Reporter(
              settings,
              settings.newClient(context.getEnvironment()),
              new SpringStores(context, settings.prefix()));
      // Beans are destroyed in reverse order, so what the others read at shutdown is sent too.
      ((DefaultSingletonBeanRegistry) context.getBeanFactory())
          .registerDisposableBean("tallymeterReporter", reporter);
    } catch (RuntimeException | LinkageError e) {
      LOG.error("Tallymeter counts nothing, because it could not start", e);
    }
  }
}
