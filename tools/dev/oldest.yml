# The servers of ONCESINK_SERVERS=oldest. Its Kafka is in kafka-oldest-pom.xml.
name: oldest
channels:
  - conda-forge
  - nodefaults
dependencies:
  - postgresql=12.2
  - tzdata  # That build of Postgres does not ask for it
  - redis-server=7.0.0
