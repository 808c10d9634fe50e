# Duplicate-laden orders go once each into Postgres, Redis and an HTTP endpoint, through two workers.
# The status page is at http://localhost:8083/ui. See docs/deployment.md.
name: oncesink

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
    KAFKA_BOOTSTRAP: kafka:9092
    POSTGRES_URL: postgresql://shop:${POSTGRES_PASSWORD:-only-for-this-demo}@postgres/shop
    REDIS_URL: redis://redis
    RECEIVER_URL: http://receiver:8080
    API_LISTEN: ":8083"
  depends_on:
    kafka: {condition: service_healthy}
    postgres: {condition: service_healthy}
    redis: {condition: service_healthy}
    receiver: {condition: service_healthy}
    producer: {condition: service_healthy}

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
    image: redis:8.8.0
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
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/oncesink.json
    volumes:
      - grafana:/var/lib/grafana
      - ./grafana/datasource.yml:/etc/grafana/provisioning/datasources/prometheus.yml:ro
      - ./grafana/dashboards.yml:/etc/grafana/provisioning/dashboards/oncesink.yml:ro
      - ./grafana/oncesink.json:/etc/grafana/dashboards/oncesink.json:ro
    depends_on:
      prometheus: {condition: service_healthy}

volumes:
  kafka:
  postgres:
  redis:
  receiver:
  prometheus:
  grafana:
