# libparquet, for the module of the Iceberg and Delta Lake sinks. The module shares a process with
# the libraries of environment.yml, so those that both need have the same versions here.
name: oncesink-parquet
channels:
  - conda-forge
  - nodefaults
dependencies:
  - libparquet=25.0
  - libcurl=8.23
  - libprotobuf=7.35
  - libabseil=20260526
  - libstdcxx=16.2
  - openssl=3
