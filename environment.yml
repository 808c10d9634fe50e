# The toolchain, libraries and servers that ./dev installs.
name: oncesink
channels:
  - conda-forge
  - nodefaults
dependencies:
  # Libraries
  - librdkafka=2.14.1
  - libpq=18.6
  - libpqxx=8.0
  - libhiredis=1.3.0
  - libcurl=8.23
  - aws-c-auth=1.0
  - libprotobuf=7.35
  - openssl=3
  - libabseil=20260526
  - nlohmann_json=3.12
  - simdjson=4.6
  - xxhash=0.8.3
  - rocksdb=11.8
  - re2=2025.11.05
  - cli11=2.7
  - libsqlite=3  # For the example of a sink
  - cpp-httplib=0.43
  - prometheus-cpp=1.3
  # Build
  - gxx=16.2
  - cmake=4.4
  - ninja=1.13
  - ccache=4.14
  - pkg-config=0.29
  - perl=5
  - gtest=1.17
  - gmock=1.17
  - compiler-rt=22.1  # libFuzzer
  # Servers
  - postgresql=18.6
  - redis-server=8.8
  - nginx=1.31
  - openjdk=21
  - maven=3.9
  - docker-compose
  # Black-box tests and benchmarks
  - python=3.12
  - pytest=9.1
  - pytest-xdist=3.8
  - python-confluent-kafka=2.14
  - psycopg=3.3
  - redis-py=7.4
  - jsonschema=4
  - requests=2
  - boto3
  - click
  - stripe
  # What Confluent's serializers need
  - attrs
  - authlib
  - cachetools
  - fastavro=1.12
  - googleapis-common-protos
  - httpx
  - orjson
  - protobuf=7.35
  - pip
  - pip:
      - aws-msk-iam-sasl-signer-python==1.0.2
      - kafka-connect-py==1.0.0
      - playwright==1.66.1
      - standardwebhooks==1.4.2
  # Linters
  - clang=22.1
  - clang-tools=22.1
  - ruff=0.16
  - mypy=1.20
  - shellcheck=0.11
