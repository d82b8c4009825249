package io.tallymeter.spring;

import com.ctrip.framework.apollo.internals.ConfigManager;
import com.ctrip.framework.apollo.spi.ApolloInjectorCustomizer;

/** Makes Apollo's client use {@link ApolloConfigs}. The client finds this class. */
public final class ApolloCustomizer implements ApolloInjectorCustomizer {
  private ConfigManager manager;

  @Override
  public <T> T getInstance(Class<T> type) {
    return type == ConfigManager.class ? type.cast(manager()) : null;
  }

  @Override
  public <T> T getInstance(Class<T> type, String name) {
    return null;
  }

  @Override
  public int getOrder() {
    return 0;
  }

  private synchronized ConfigManager manager() {
    if (manager == null) {
      manager = new ApolloConfigs();
    }
    return manager;
  }
}
