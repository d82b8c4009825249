package io.tallymeter.spring;

import com.ctrip.framework.apollo.Config;
import java.lang.reflect.InvocationHandler;
import java.lang.reflect.InvocationTargetException;
import java.lang.reflect.Method;
import java.lang.reflect.Proxy;
import java.util.Set;
import java.util.function.Consumer;

/**
 * Hears the names that an Apollo namespace is asked for, and those that a listener watches. It is a
 * proxy, so that it also fits the versions of Apollo that have further methods.
 */
final class ListeningConfig implements InvocationHandler {
  private final Config config;

  private ListeningConfig(Config config) {
    this.config = config;
  }

  static Config around(Config config) {
    return (Config)
        Proxy.newProxyInstance(
            Config.class.getClassLoader(),
            new Class<?>[] {Config.class},
            new ListeningConfig(config));
  }

  static boolean listens(Config config) {
    return config instanceof Proxy && Proxy.getInvocationHandler(config) instanceof ListeningConfig;
  }

  @Override
  public Object invoke(Object proxy, Method method, Object[] args) throws Throwable {
    String name = method.getName();
    if (name.endsWith("Property") && args != null && args[0] instanceof String key) {
      Reads.ALL.note(key);
    } else if (name.equals("addChangeListener")) {
      noteEach(args, 1, Reads.ALL::note);
      noteEach(args, 2, Reads.ALL::notePrefix);
    } else if (name.equals("equals")) {
      return proxy == args[0];
    }
    try {
      return method.invoke(config, args);
    } catch (InvocationTargetException e) {
      throw e.getCause();
    }
  }

  private static void noteEach(Object[] args, int place, Consumer<String> note) {
    if (place < args.length && args[place] instanceof Set<?> names) {
      names.forEach(name -> note.accept(String.valueOf(name)));
    }
  }
}
