apiVersion: 1
providers:
  - name: tallymeter
    type: file
    options:
      path: /etc/grafana/dashboards
