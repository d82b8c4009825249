package example;

import jakarta.annotation.PreDestroy;
import java.io.IOException;
import java.util.List;
import java.util.Map;
import org.springframework.beans.factory.annotation.Autowired;
import org.springframework.beans.factory.annotation.Value;
import org.springframework.boot.SpringApplication;
import org.springframework.boot.actuate.endpoint.Show;
import org.springframework.boot.actuate.env.EnvironmentEndpoint;
import org.springframework.boot.autoconfigure.SpringBootApplication;
import org.springframework.boot.autoconfigure.condition.ConditionalOnProperty;
import org.springframework.boot.context.properties.ConfigurationProperties;
import org.springframework.boot.context.properties.EnableConfigurationProperties;
import org.springframework.context.ApplicationContext;
import org.springframework.context.annotation.Bean;
import org.springframework.context.annotation.PropertySource;
import org.springframework.core.env.ConfigurableEnvironment;

/**
 * An application that knows nothing of Tallymeter. clients/spring_test.go runs it, and lists what
 * it reads. It prints its values, and exits when its input ends.
 */
@SpringBootApplication(proxyBeanMethods = false)
@EnableConfigurationProperties(Shop.Pool.class)
@PropertySource("classpath:legacy.properties")
public class Shop {
  @ConfigurationProperties("pool")
  record Pool(int maxSize, List<String> hosts, Map<String, Integer> weights) {}

  @Autowired ConfigurableEnvironment environment;
  @Autowired Pool pool;

  @Value("${retry-count} ${db.url} ${legacy.mode} ${page-size:0}")
  String values;

  /** Runs the application. */
  public static void main(String[] args) throws IOException {
    ApplicationContext context = SpringApplication.run(Shop.class, args);
    Shop shop = context.getBean(Shop.class);
    shop.environment.getPropertySources().forEach(source -> source.getProperty("read.directly"));
    var actuator = new EnvironmentEndpoint(shop.environment, List.of(), Show.ALWAYS);
    actuator.environment(null);
    actuator.environmentEntry("dead.everywhere");
    boolean hasGift = context.containsBean("gift");
    System.out.println("read " + shop.pool + " " + shop.values + " " + hasGift);
    System.in.readAllBytes();
    System.exit(0);
  }

  @Bean
  @ConditionalOnProperty("feature.gift-wrap")
  Object gift() {
    return new Object();
  }

  @PreDestroy
  void stop() {
    environment.getProperty("drain.seconds");
  }
}
