package io.tallymeter.spring;

import com.ctrip.framework.apollo.Config;
import com.ctrip.framework.apollo.ConfigFile;
import com.ctrip.framework.apollo.build.ApolloInjector;
import com.ctrip.framework.apollo.core.enums.ConfigFileFormat;
import com.ctrip.framework.apollo.internals.DefaultConfigManager;
import com.ctrip.framework.apollo.util.ConfigUtil;
import java.io.IOException;
import java.io.StringReader;
import java.io.UncheckedIOException;
import java.util.Collection;
import java.util.List;
import java.util.Map;
import java.util.Properties;
import java.util.concurrent.ConcurrentHashMap;
import java.util.function.Supplier;
import java.util.regex.Pattern;

/**
 * Hands out Apollo's namespaces, to Spring and to the application's own code, and lists each as a
 * store. The methods that take an app are called only by Apollo 2.4 and later.
 */
final class ApolloConfigs extends DefaultConfigManager {
  private static final Pattern FILE = Pattern.compile("(?i).*\\.(yml|yaml|json|xml|txt)");
  private static final Pattern PROPERTIES_SUFFIX = Pattern.compile("(?i)\\.properties$");

  private final Map<Config, Config> listening = new ConcurrentHashMap<>();

  @Override
  public Config getConfig(String namespace) {
    return listen(ownApp(), namespace, super.getConfig(namespace));
  }

  @Override
  public Config getConfig(String app, String namespace) {
    return listen(app, namespace, super.getConfig(app, namespace));
  }

  @Override
  public ConfigFile getConfigFile(String namespace, ConfigFileFormat format) {
    return listWhole(ownApp(), super.getConfigFile(namespace, format));
  }

  @Override
  public ConfigFile getConfigFile(String app, String namespace, ConfigFileFormat format) {
    return listWhole(app, super.getConfigFile(app, namespace, format));
  }

  private static String ownApp() {
    return ApolloInjector.getInstance(ConfigUtil.class).getAppId();
  }

  private Config listen(String app, String namespace, Config config) {
    if (ListeningConfig.listens(config)) {
      return config;
    }
    return listening.computeIfAbsent(
        config,
        c -> {
          list(app, namespace, false, config::getPropertyNames);
          return ListeningConfig.around(config);
        });
  }

  private static ConfigFile listWhole(String app, ConfigFile file) {
    list(app, file.getNamespace(), true, () -> namesIn(file.getContent()));
    return file;
  }

  private static void list(
      String app, String namespace, boolean readWhole, Supplier<Collection<String>> names) {
    // Apollo stores a file as one item, and properties under a name without that suffix.
    boolean isFile = FILE.matcher(namespace).matches();
    boolean whole = isFile || readWhole;
    Supplier<Collection<String>> items = isFile ? () -> List.of("content") : names;
    String stored = PROPERTIES_SUFFIX.matcher(namespace).replaceAll("");
    String id = app + ":" + stored + " " + whole;
    Store.LOADED.putIfAbsent(
        "apollo " + id, new Store(Store.Kind.APOLLO, app + ":" + stored + ":", whole, items));
    // Any other namespace may be a public one, and a client is not told which app owns it.
    if (!stored.equals("application")) {
      Store.LOADED.putIfAbsent(
          "apollo-public " + id, new Store(Store.Kind.APOLLO_PUBLIC, stored + ":", whole, items));
    }
  }

  private static Collection<String> namesIn(String content) {
    Properties properties = new Properties();
    try {
      properties.load(new StringReader(content == null ? "" : content));
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
    return properties.stringPropertyNames();
  }
}
