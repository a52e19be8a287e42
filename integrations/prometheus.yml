# What grafana.json needs. Put in your server, its cluster's name, and a file with a read token.
scrape_configs:
  - job_name: queuetune
    scheme: https
    authorization: {credentials_file: /etc/prometheus/queuetune-token}
    static_configs: [{targets: [queuetune.example.org]}]
  - job_name: queuetune-main
    scheme: https
    metrics_path: /v1/clusters/main/metrics
    authorization: {credentials_file: /etc/prometheus/queuetune-token}
    static_configs: [{targets: [queuetune.example.org]}]
