# Build from the repository's root: docker build -f docker/Dockerfile -t oncesink .
# For the Iceberg and Delta Lake sinks, add --target lakehouse.

FROM debian:12.12-slim AS build
RUN apt-get update && apt-get install --yes --no-install-recommends ca-certificates curl
WORKDIR /src
COPY . .
ARG ONCESINK_COMMIT
RUN --mount=type=cache,target=/var/cache/oncesink-dev --mount=type=cache,target=/root ./dev package

FROM debian:12.12-slim AS base
# The user comes first, with a fixed number that Kubernetes and the owners of mounted secrets can name.
RUN --mount=type=bind,from=build,source=/src/build/package,target=/package \
    useradd --uid 10001 --user-group --home-dir /var/cache/oncesink --create-home --skel /dev/null oncesink \
    && apt-get update \
    && apt-get install --yes --no-install-recommends /package/oncesink_*.deb \
    && rm -rf /var/lib/apt/lists/*
USER 10001:10001
ENV CACHE_DIRECTORY=/var/cache/oncesink
VOLUME /var/cache/oncesink
EXPOSE 8083
HEALTHCHECK --interval=10s --timeout=5s --start-period=20s CMD ["oncesink", "health", "/etc/oncesink/worker.json"]
ENTRYPOINT ["oncesink"]
CMD ["run", "/etc/oncesink/worker.json"]

FROM base AS lakehouse
USER root
RUN --mount=type=bind,from=build,source=/src/build/package,target=/package \
    dpkg --install /package/oncesink-lakehouse_*.deb
USER 10001:10001

# A build with no target makes the last stage.
FROM base
