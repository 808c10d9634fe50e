"""A Job whose sink is a Redis server of its own."""

from job import Job
from redis import Redis, RedisCluster


class RedisJob(Job):
    """By default each record adds to a counter, a list and a stream, which would show any repeat."""

    def __init__(self, kafka, server, folder, partitions=1):
        super().__init__(kafka, folder, partitions)
        self.attach(server)
        self.use(
            commands=[
                {"command": "incrby", "key": "count"},
                {"command": "rpush", "key": "list", "value": "{{value.id}}"},
                {"command": "xadd", "key": "stream"},
            ]
        )

    def attach(self, server):
        self.server = server
        self.redis = Redis(port=server.port, host="127.0.0.1", decode_responses=True)

    def use(self, **sink):
        self.sink.clear()
        self.sink.update({"type": "redis", "url": self.server.address} | sink)

    def use_without_dedup(self, **sink):
        self.use(**sink)
        del self.connector["dedup"]

    def data_keys(self):
        return sorted(key for key in self.redis.scan_iter(count=5000) if ":~ledger:" not in key)

    def rows(self):
        return self.redis.llen("list")

    def ids(self):
        ids = self.redis.lrange("list", 0, -1)
        assert int(self.redis.get("count") or 0) == len(ids)
        assert [fields["id"] for _, fields in self.redis.xrange("stream")] == ids
        return sorted(ids)


class RedisClusterJob(RedisJob):
    """Its counter, its list and its stream are in three slots."""

    def attach(self, server):
        self.server = server
        self.redis = RedisCluster("127.0.0.1", server.primaries()[0].port, decode_responses=True)

    def use(self, **sink):
        super().use(cluster=True, timeout="2s")
        self.sink.update(sink)

    def ids(self):
        """Partitions have no order, so two slots may have theirs in different ones."""
        ids = sorted(self.redis.lrange("list", 0, -1))
        assert int(self.redis.get("count") or 0) == len(ids)
        assert sorted(fields["id"] for _, fields in self.redis.xrange("stream")) == ids
        return ids


class RedisSentinelJob(RedisJob):
    def attach(self, server):
        self.server = server

    @property
    def redis(self):
        return self.server.primary().client

    def use(self, **sink):
        self.sink.clear()
        sentinel = {"master": "dev", "addresses": self.server.address}
        self.sink.update({"type": "redis", "sentinel": sentinel, "timeout": "2s"} | sink)
