# The S3 server of docker/compose.yaml, at the version of its image.
name: seaweedfs
channels:
  - conda-forge
  - nodefaults
dependencies:
  - seaweedfs=4.18
