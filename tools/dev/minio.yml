# An S3 server, for the tests of Iceberg and Delta Lake.
name: minio
channels:
  - conda-forge
  - nodefaults
dependencies:
  - minio-server=2025.01.20.14.49.07
