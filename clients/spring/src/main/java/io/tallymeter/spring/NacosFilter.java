package io.tallymeter.spring;

import com.alibaba.nacos.api.config.filter.AbstractConfigFilter;
import com.alibaba.nacos.api.config.filter.IConfigFilterChain;
import com.alibaba.nacos.api.config.filter.IConfigRequest;
import com.alibaba.nacos.api.config.filter.IConfigResponse;
import com.alibaba.nacos.api.exception.NacosException;
import java.util.Properties;

/** Notes each file that a Nacos client fetches, for Spring or not. The client finds this class. */
public final class NacosFilter extends AbstractConfigFilter {
  private String namespace;

  @Override
  public void init(Properties client) {
    String configured = client == null ? "" : client.getProperty("namespace", "");
    namespace = configured.isBlank() ? "public" : configured;
  }

  @Override
  public void doFilter(IConfigRequest request, IConfigResponse response, IConfigFilterChain chain)
      throws NacosException {
    if (response != null
        && response.getParameter("content") != null
        && response.getParameter("group") instanceof String group
        && response.getParameter("dataId") instanceof String dataId) {
      NacosFiles.add(namespace, group, dataId);
    }
    chain.doFilter(request, response);
  }

  @Override
  public int getOrder() {
    return 0;
  }

  @Override
  public String getFilterName() {
    return "tallymeter";
  }
}
