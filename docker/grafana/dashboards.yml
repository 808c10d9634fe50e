apiVersion: 1
providers:
  - {name: oncesink, type: file, options: {path: /etc/grafana/dashboards}}
