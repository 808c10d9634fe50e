# The toolchain, libraries and servers that ./dev installs.
name: oncesink
channels:
  - conda-forge
  - nodefaults
dependencies:
  # Libraries
  - librdkafka=2.14.1
  - libpq=18.6
  - libhiredis=1.3.0
  - openssl=3
  - libabseil=20260526
  - nlohmann_json=3.12
  - simdjson=4.6
  - xxhash=0.8.3
  - re2=2025.11.05
  - cli11=2.7
  # Build
  - gxx=16.2
  - cmake=4.4
  - ninja=1.13
  - ccache=4.14
  - pkg-config=0.29
  - gtest=1.17
  - gmock=1.17
  # Servers
  - postgresql=18.6
  - redis-server=8.8
  - openjdk=21
  - maven=3.9
  # Black-box tests and benchmarks
  - python=3.12
  - pytest=9.1
  - pytest-xdist=3.8
  - python-confluent-kafka=2.14
  - psycopg=3.3
  - redis-py=7.4
  - jsonschema=4
  # Linters
  - clang=22.1
  - clang-tools=22.1
  - ruff=0.16
  - mypy=1.20
  - shellcheck=0.11
