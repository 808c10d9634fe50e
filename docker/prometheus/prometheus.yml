global:
  scrape_interval: 5s
  evaluation_interval: 15s
rule_files: [alerts.yml]
scrape_configs:
  - job_name: oncesink
    static_configs:
      - targets: ["worker-1:8083", "worker-2:8083"]
