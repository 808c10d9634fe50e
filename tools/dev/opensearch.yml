# OpenSearch brings a Java of its own.
name: opensearch
channels:
  - conda-forge
  - nodefaults
dependencies:
  - opensearch=3.5
