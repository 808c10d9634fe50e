# Duplicate-laden orders go once each into Postgres, Redis and an HTTP endpoint, through two workers.
# The status page is at http://localhost:8083/ui. Each other store has a profile, which adds that
# store and a worker for it. See docs/compose.md.
name: oncesink

x-worker-variables: &worker-variables
  KAFKA_BOOTSTRAP: kafka:9092
  API_LISTEN: ":8083"

x-source: &source
  kafka: {condition: service_healthy}
  producer: {condition: service_healthy}

x-worker: &worker
  build:
    context: ..
    dockerfile: docker/Dockerfile
  restart: unless-stopped
  read_only: true
  cap_drop: [ALL]
  volumes:
    - ./worker.json:/etc/oncesink/worker.json:ro
  environment:
    <<: *worker-variables
    POSTGRES_URL: postgresql://shop:${POSTGRES_PASSWORD:-only-for-this-demo}@postgres/shop
    REDIS_URL: redis://redis
    RECEIVER_URL: http://receiver:8080
  depends_on:
    <<: *source
    postgres: {condition: service_healthy}
    redis: {condition: service_healthy}
    receiver: {condition: service_healthy}

x-store-worker: &store-worker
  <<: *worker
  # Prometheus finds those that run by this name.
  networks:
    default: {aliases: [store-workers]}

x-lakehouse-worker: &lakehouse-worker
  <<: *store-worker
  build:
    context: ..
    dockerfile: docker/Dockerfile
    target: lakehouse

x-s3-keys: &s3-keys
  AWS_REGION: us-east-1
  AWS_ACCESS_KEY_ID: shop
  AWS_SECRET_ACCESS_KEY: ${S3_SECRET_KEY:-only-for-this-demo}

x-probe: &probe
  interval: 5s
  timeout: 15s
  retries: 24

services:
  worker-1:
    <<: *worker
    ports: ["127.0.0.1:8083:8083"]

  worker-2:
    <<: *worker
    ports: ["127.0.0.1:8084:8083"]

  kafka:
    image: &kafka apache/kafka:4.2.1
    restart: unless-stopped
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: PLAINTEXT://:9092,CONTROLLER://localhost:9093
      KAFKA_ADVERTISED_LISTENERS: PLAINTEXT://kafka:9092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
      # One node cannot hold the default three replicas.
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
    volumes:
      - kafka:/var/lib/kafka/data
    healthcheck:
      <<: *probe
      test: [CMD, /opt/kafka/bin/kafka-topics.sh, --bootstrap-server, "localhost:9092", --list]
      interval: 15s

  postgres:
    image: postgres:18.6
    restart: unless-stopped
    environment:
      POSTGRES_USER: shop
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:-only-for-this-demo}
    volumes:
      - postgres:/var/lib/postgresql
      - ./init.sql:/docker-entrypoint-initdb.d/init.sql:ro
    healthcheck:
      <<: *probe
      # Over TCP, which is closed until init.sql has run.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, shop]

  redis:
    image: &redis redis:8.8.0
    restart: unless-stopped
    command: [redis-server, --appendonly, "yes"]
    volumes:
      - redis:/data
    healthcheck:
      <<: *probe
      test: [CMD, redis-cli, -e, ping]

  receiver:
    image: python:3.12.12-slim
    restart: unless-stopped
    init: true
    command: [python, /receiver.py, /data/receiver.db, --host, 0.0.0.0]
    volumes:
      - receiver:/data
      - ../examples/receiver.py:/receiver.py:ro
    healthcheck:
      <<: *probe
      test: [CMD, python, -c, "import socket; socket.create_connection(('localhost', 8080))"]

  producer:
    image: *kafka
    restart: unless-stopped
    init: true
    command: [bash, /produce.sh]
    environment:
      KAFKA_BOOTSTRAP: kafka:9092
    volumes:
      - ./produce.sh:/produce.sh:ro
    depends_on:
      kafka: {condition: service_healthy}
    healthcheck:
      <<: *probe
      test: [CMD, /opt/kafka/bin/kafka-topics.sh, --bootstrap-server, "kafka:9092", --describe, --topic, orders]
      interval: 15s

  prometheus:
    image: prom/prometheus:v3.5.0
    profiles: [monitoring]
    restart: unless-stopped
    ports: ["127.0.0.1:9090:9090"]
    volumes:
      - prometheus:/prometheus
      - ./prometheus:/etc/prometheus:ro
    healthcheck:
      <<: *probe
      test: [CMD, wget, -q, --spider, "http://127.0.0.1:9090/-/ready"]

  grafana:
    image: grafana/grafana:12.1.0
    profiles: [monitoring]
    restart: unless-stopped
    ports: ["127.0.0.1:3000:3000"]
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      # By default Grafana asks its makers' servers for these.
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
      GF_ANALYTICS_CHECK_FOR_PLUGIN_UPDATES: "false"
      GF_NEWS_NEWS_FEED_ENABLED: "false"
      GF_PLUGINS_PREINSTALL_DISABLED: "true"
      GF_PLUGINS_PUBLIC_KEY_RETRIEVAL_DISABLED: "true"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/oncesink.json
    volumes:
      - grafana:/var/lib/grafana
      - ./grafana/datasource.yml:/etc/grafana/provisioning/datasources/prometheus.yml:ro
      - ./grafana/dashboards.yml:/etc/grafana/provisioning/dashboards/oncesink.yml:ro
      - ./grafana/oncesink.json:/etc/grafana/dashboards/oncesink.json:ro
    depends_on:
      prometheus: {condition: service_healthy}

  clickhouse:
    image: clickhouse/clickhouse-server:26.9.6.6
    profiles: [clickhouse]
    restart: unless-stopped
    ports: ["127.0.0.1:8123:8123"]
    environment: &clickhouse-login
      CLICKHOUSE_USER: shop
      CLICKHOUSE_PASSWORD: ${CLICKHOUSE_PASSWORD:-only-for-this-demo}
    ulimits: {nofile: 262144}
    volumes:
      - clickhouse:/var/lib/clickhouse
      - ./clickhouse/init.sql:/docker-entrypoint-initdb.d/init.sql:ro
      - ./clickhouse/no-crash-reports.xml:/etc/clickhouse-server/config.d/no-crash-reports.xml:ro
    healthcheck:
      <<: *probe
      # By its name, since it listens only on loopback until init.sql has run.
      test: [CMD, wget, -q, --no-proxy, -O, /dev/null, "http://clickhouse:8123/ping"]

  worker-clickhouse:
    <<: *store-worker
    profiles: [clickhouse]
    ports: ["127.0.0.1:8085:8083"]
    volumes:
      - ./clickhouse/worker.json:/etc/oncesink/worker.json:ro
    environment:
      <<: [*worker-variables, *clickhouse-login]
      CLICKHOUSE_URL: http://clickhouse:8123
    depends_on:
      <<: *source
      clickhouse: {condition: service_healthy}

  opensearch:
    image: opensearchproject/opensearch:3.5.0
    profiles: [opensearch]
    restart: unless-stopped
    ports: ["127.0.0.1:9200:9200"]
    environment:
      discovery.type: single-node
      DISABLE_SECURITY_PLUGIN: "true"
      DISABLE_INSTALL_DEMO_CONFIG: "true"
      DISABLE_PERFORMANCE_ANALYZER_AGENT_CLI: "true"
      OPENSEARCH_JAVA_OPTS: -Xms768m -Xmx768m
    volumes:
      - opensearch:/usr/share/opensearch/data
    healthcheck:
      <<: *probe
      test: [CMD, curl, -fsS, --noproxy, "*", "http://opensearch:9200/_cluster/health?wait_for_status=yellow&timeout=5s"]
      start_period: 2m

  worker-opensearch:
    <<: *store-worker
    profiles: [opensearch]
    ports: ["127.0.0.1:8086:8083"]
    volumes:
      - ./opensearch/worker.json:/etc/oncesink/worker.json:ro
    environment:
      <<: *worker-variables
      OPENSEARCH_URL: http://opensearch:9200
    depends_on:
      <<: *source
      opensearch: {condition: service_healthy}

  redis-cluster:
    image: *redis
    profiles: [redis-cluster]
    restart: unless-stopped
    init: true
    user: redis
    command: [bash, /servers.sh, run]
    environment: {HOST: redis-cluster, BIND: 0.0.0.0, FIRST_PORT: 6379}
    volumes:
      - redis-cluster:/data
      - ./redis-cluster/servers.sh:/servers.sh:ro
    healthcheck:
      <<: *probe
      test: [CMD, bash, /servers.sh, ready]

  worker-redis-cluster:
    <<: *store-worker
    profiles: [redis-cluster]
    ports: ["127.0.0.1:8087:8083"]
    volumes:
      - ./redis-cluster/worker.json:/etc/oncesink/worker.json:ro
    environment:
      <<: *worker-variables
      REDIS_CLUSTER_URL: redis://redis-cluster:6379
    depends_on:
      <<: *source
      redis-cluster: {condition: service_healthy}

  redis-sentinel:
    image: *redis
    profiles: [redis-sentinel]
    restart: unless-stopped
    init: true
    user: redis
    command: [bash, /servers.sh, run]
    environment: {HOST: redis-sentinel, BIND: 0.0.0.0, FIRST_PORT: 6379}
    volumes:
      - redis-sentinel:/data
      - ./redis-sentinel/servers.sh:/servers.sh:ro
    healthcheck:
      <<: *probe
      test: [CMD, bash, /servers.sh, ready]

  worker-redis-sentinel:
    <<: *store-worker
    profiles: [redis-sentinel]
    ports: ["127.0.0.1:8088:8083"]
    volumes:
      - ./redis-sentinel/worker.json:/etc/oncesink/worker.json:ro
    environment:
      <<: *worker-variables
      SENTINEL_1: redis-sentinel:6381
      SENTINEL_2: redis-sentinel:6382
      SENTINEL_3: redis-sentinel:6383
    depends_on:
      <<: *source
      redis-sentinel: {condition: service_healthy}

  valkey:
    image: valkey/valkey:9.1.0
    profiles: [valkey]
    restart: unless-stopped
    command: [valkey-server, --appendonly, "yes"]
    volumes:
      - valkey:/data
    healthcheck:
      <<: *probe
      test: [CMD, valkey-cli, -e, ping]

  worker-valkey:
    <<: *store-worker
    profiles: [valkey]
    ports: ["127.0.0.1:8089:8083"]
    volumes:
      - ./valkey/worker.json:/etc/oncesink/worker.json:ro
    environment:
      <<: *worker-variables
      VALKEY_URL: redis://valkey:6379
    depends_on:
      <<: *source
      valkey: {condition: service_healthy}

  # This is SeaweedFS, since MinIO's makers no longer publish images.
  s3:
    image: &seaweedfs chrislusf/seaweedfs:4.18
    profiles: [iceberg, delta]
    restart: unless-stopped
    ports: ["127.0.0.1:8333:8333"]
    command:
      - server
      - -master.telemetry=false
      # Only S3 asks for keys, so the parts behind it stay on the container's loopback.
      - -ip=127.0.0.1
      - -s3
      - -s3.ip.bind=0.0.0.0
      - -s3.port.iceberg=0
      # By default it wants several free gigabytes.
      - -master.volumeSizeLimitMB=64
    environment: *s3-keys
    volumes:
      - s3:/data
    healthcheck:
      <<: *probe
      test: [CMD, curl, -fsS, --noproxy, "*", "http://s3:8333/healthz"]

  s3-bucket:
    image: *seaweedfs
    profiles: [iceberg, delta]
    entrypoint: [sh, /make-bucket.sh]
    environment:
      <<: *s3-keys
      S3_URL: http://s3:8333
    volumes:
      - ./s3/make-bucket.sh:/make-bucket.sh:ro
    depends_on:
      s3: {condition: service_healthy}

  iceberg:
    image: apache/iceberg-rest-fixture:1.10.1
    profiles: [iceberg]
    restart: unless-stopped
    ports: ["127.0.0.1:8181:8181"]
    environment:
      <<: *s3-keys
      # The home folder is the one that the image's user owns.
      CATALOG_URI: jdbc:sqlite:/home/iceberg/catalog.db
      # SQLite would refuse a second writer, and the catalog would answer 500.
      CATALOG_CLIENTS: 1
      CATALOG_WAREHOUSE: s3://lake/warehouse
      CATALOG_IO__IMPL: org.apache.iceberg.aws.s3.S3FileIO
      CATALOG_S3_ENDPOINT: http://s3:8333
      CATALOG_S3_PATH__STYLE__ACCESS: "true"
    volumes:
      - iceberg:/home/iceberg
    depends_on:
      s3-bucket: {condition: service_completed_successfully}
    healthcheck:
      <<: *probe
      test: [CMD, curl, -fsS, --noproxy, "*", "http://iceberg:8181/v1/config"]

  worker-iceberg:
    <<: *lakehouse-worker
    profiles: [iceberg]
    ports: ["127.0.0.1:8090:8083"]
    volumes:
      - ./iceberg/worker.json:/etc/oncesink/worker.json:ro
    environment:
      <<: [*worker-variables, *s3-keys]
      ICEBERG_URL: http://iceberg:8181
      S3_URL: http://s3:8333
    depends_on:
      <<: *source
      iceberg: {condition: service_healthy}

  worker-delta:
    <<: *lakehouse-worker
    profiles: [delta]
    ports: ["127.0.0.1:8091:8083"]
    volumes:
      - ./delta/worker.json:/etc/oncesink/worker.json:ro
    environment:
      <<: [*worker-variables, *s3-keys]
      S3_URL: http://s3:8333
    depends_on:
      <<: *source
      s3-bucket: {condition: service_completed_successfully}

volumes:
  kafka:
  postgres:
  redis:
  receiver:
  prometheus:
  grafana:
  clickhouse:
  opensearch:
  redis-cluster:
  redis-sentinel:
  valkey:
  s3:
  iceberg:
