"""Each kind of ledger as text, with its bytes in hex, and back again."""

import json
import subprocess

from redis import Redis


def json_lines(rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


class InPostgres:
    def __init__(self, db):
        self.db = db

    def dump(self):
        call = ["pg_dump", "--schema=oncesink", "--column-inserts", "--no-owner", self.db.url]
        lines = subprocess.check_output(call, text=True).splitlines(keepends=True)
        noise = ("\n", "--", "\\", "SET ", "SELECT ")
        return "".join(line for line in lines if not line.startswith(noise))

    def restore(self, text):
        self.db.run(text)


class InRedis:
    def __init__(self, job):
        self.redis = Redis("127.0.0.1", job.server.port)

    def commands(self, key):
        match self.redis.type(key):
            case b"hash":
                return [["HSET", *pair] for pair in self.redis.hgetall(key).items()]
            case b"set":
                return [["SADD", member] for member in self.redis.smembers(key)]
            case b"zset":
                return [["ZADD", b"0", member] for member in self.redis.zrange(key, 0, -1)]

    def dump(self):
        return json_lines(
            [command, key.decode(), *(argument.hex() for argument in arguments)]
            for key in sorted(self.redis.keys("*:~ledger:*"))
            for command, *arguments in self.commands(key)
        )

    def restore(self, text):
        for command, key, *arguments in map(json.loads, text.splitlines()):
            self.redis.execute_command(command, key, *map(bytes.fromhex, arguments))


class InKafka:
    def __init__(self, job):
        self.kafka, self.topic = job.kafka, f"oncesink-ledger-{job.name}"

    def dump(self):
        return json_lines(
            [record.partition(), record.key().decode(), record.value() and record.value().hex()]
            for record in self.kafka.read(self.topic)
        )

    def restore(self, text):
        self.kafka.create_topic(self.topic, 3, cleanup_policy="compact")
        for partition, key, value in map(json.loads, text.splitlines()):
            self.kafka.send(
                self.topic, [value and bytes.fromhex(value)], key=key, partition=partition
            )


class InSqlite:
    def __init__(self, job):
        self.db = job.db

    def dump(self):
        rows = self.db.execute("SELECT key, value FROM oncesink_ledger ORDER BY key")
        return json_lines([key.decode(), value.hex()] for key, value in rows)

    def restore(self, text):
        self.db.execute("CREATE TABLE oncesink_ledger (key BLOB PRIMARY KEY, value BLOB NOT NULL)")
        for key, value in map(json.loads, text.splitlines()):
            row = (key.encode(), bytes.fromhex(value))
            self.db.execute("INSERT INTO oncesink_ledger VALUES (?, ?)", row)
