global:
  scrape_interval: 5s
  evaluation_interval: 15s
rule_files: [alerts.yml]
scrape_configs:
  - job_name: oncesink
    static_configs:
      - targets: ["worker-1:8083", "worker-2:8083"]
    # These are the workers of the stores' profiles. A fixed list would report all others as down.
    dns_sd_configs:
      - {names: [store-workers], type: A, port: 8083, refresh_interval: 15s}
