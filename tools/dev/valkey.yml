# Valkey needs an environment of its own, since it also installs programs named redis-*.
name: valkey
channels:
  - conda-forge
  - nodefaults
dependencies:
  - valkey-server=9.1
