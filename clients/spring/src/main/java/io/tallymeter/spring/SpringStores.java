package io.tallymeter.spring;

import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collection;
import java.util.List;
import java.util.Set;
import java.util.function.Supplier;
import org.springframework.context.ConfigurableApplicationContext;
import org.springframework.context.support.PropertySourcesPlaceholderConfigurer;
import org.springframework.core.env.CompositePropertySource;
import org.springframework.core.env.EnumerablePropertySource;
import org.springframework.core.env.PropertySource;
import org.springframework.core.env.PropertySources;
import org.springframework.core.env.SystemEnvironmentPropertySource;

/** Lists the property sources of an application as stores. */
final class SpringStores {
  /** Sources that are not stored anywhere, and those that {@link ApolloConfigs} lists. */
  private static final Set<String> LEFT_OUT =
      Set.of(
          "applicationInfo",
          "commandLineArgs",
          "defaultProperties",
          "devtools",
          "server.ports",
          "servletConfigInitParams",
          "servletContextInitParams",
          "spring.application.json",
          "springCloudClientHostInfo",
          "systemEnvironment",
          "systemProperties",
          "ApolloBootstrapPropertySources",
          "ApolloPropertySources");

  private final PropertySources sources;
  private final List<PropertySource<?>> placeholderFiles = new ArrayList<>();
  private final String filePrefix;

  SpringStores(ConfigurableApplicationContext context, String filePrefix) {
    this.sources = context.getEnvironment().getPropertySources();
    this.filePrefix = filePrefix;
    // The files of <context:property-placeholder> are not part of the environment.
    for (PropertySourcesPlaceholderConfigurer configurer :
        context.getBeansOfType(PropertySourcesPlaceholderConfigurer.class, false, false).values()) {
      configurer.getAppliedPropertySources().forEach(placeholderFiles::add);
    }
  }

  /** Looks at the sources anew, since a refresh replaces them. */
  List<Store> list() {
    List<Store> stores = new ArrayList<>();
    // A source that was put ahead of the listening one answers reads that nobody hears.
    boolean unheard = true;
    for (PropertySource<?> source : sources) {
      unheard &= !source.getName().equals(ListeningSource.NAME);
      add(source, unheard, stores);
    }
    placeholderFiles.forEach(source -> add(source, false, stores));
    return stores;
  }

  private void add(PropertySource<?> source, boolean unheard, List<Store> stores) {
    if (LEFT_OUT.contains(source.getName())
        || source instanceof SystemEnvironmentPropertySource
        || source.getClass().getName().startsWith("com.ctrip.framework.apollo.")) {
      return;
    }
    if (source instanceof CompositePropertySource composite) {
      composite.getPropertySources().forEach(part -> add(part, unheard, stores));
    } else if (source instanceof EnumerablePropertySource<?> properties) {
      Supplier<Collection<String>> names = () -> names(properties);
      List<String> nacosFiles = NacosFiles.keysOf(source.getName());
      for (String file : nacosFiles) {
        stores.add(new Store(Store.Kind.NACOS_PROPERTIES, file + ":", unheard, names));
      }
      if (nacosFiles.isEmpty()) {
        stores.add(new Store(Store.Kind.FILES, filePrefix, unheard, names));
      }
    }
  }

  /** Leaves out the conditions of a file's documents, as catalogs do. */
  private static List<String> names(EnumerablePropertySource<?> source) {
    return Arrays.stream(source.getPropertyNames())
        .filter(name -> !name.startsWith("spring.config.activate."))
        .toList();
  }
}
