package io.tallymeter.spring;

import java.util.List;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.regex.Pattern;

/** The files that the Nacos client has fetched. It needs none of that client's classes. */
final class NacosFiles {
  private static final Pattern DECORATION =
      Pattern.compile("^bootstrapProperties-| \\(document #\\d+\\)$");
  private static final Set<File> FETCHED = ConcurrentHashMap.newKeySet();

  private record File(String namespace, String group, String dataId) {
    String key() {
      return namespace + ":" + group + ":" + dataId;
    }

    /** Spring Cloud Alibaba uses the first name for an import, and the second at bootstrap. */
    boolean isNamed(String name) {
      return name.equals(group + "@" + dataId) || name.equals(dataId + "," + group);
    }
  }

  private NacosFiles() {}

  static void add(String namespace, String group, String dataId) {
    File file = new File(namespace, group, dataId);
    FETCHED.add(file);
    Store.LOADED.putIfAbsent(
        "nacos " + file.key(), new Store(Store.Kind.NACOS, "", true, () -> List.of(file.key())));
  }

  /** Returns the keys of the files that a property source of this name may have come from. */
  static List<String> keysOf(String sourceName) {
    String name = DECORATION.matcher(sourceName).replaceAll("");
    return FETCHED.stream().filter(file -> file.isNamed(name)).map(File::key).toList();
  }
}
