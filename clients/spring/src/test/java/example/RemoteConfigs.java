package example;

import com.alibaba.cloud.nacos.NacosConfigManager;
import com.ctrip.framework.apollo.ConfigService;
import com.ctrip.framework.apollo.core.enums.ConfigFileFormat;
import java.util.Set;
import org.springframework.boot.ApplicationRunner;
import org.springframework.boot.autoconfigure.condition.ConditionalOnProperty;
import org.springframework.cloud.context.refresh.ContextRefresher;
import org.springframework.context.annotation.Bean;
import org.springframework.context.annotation.Configuration;

/** The part of the shop that calls the Apollo and Nacos clients itself. */
@Configuration(proxyBeanMethods = false)
@ConditionalOnProperty("apollo.bootstrap.enabled")
class RemoteConfigs {
  @Bean
  ApplicationRunner readDirectly(NacosConfigManager nacos, ContextRefresher refresher) {
    return args -> {
      ConfigService.getConfig("team.common").getIntProperty("shared.limit", 0);
      ConfigService.getAppConfig().addChangeListener(change -> {}, Set.of("watched"));
      ConfigService.getConfigFile("menu", ConfigFileFormat.JSON).getContent();
      nacos.getConfigService().getConfig("rules.json", "RULES", 60_000);
      nacos.getConfigService().getConfig("absent.json", "RULES", 60_000);
      refresher.refresh(); // This compares all values before and after.
    };
  }
}
