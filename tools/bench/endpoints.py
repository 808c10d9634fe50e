"""The HTTP sink beside a bare libcurl loop, against nginx and against a slow endpoint."""

import asyncio
import contextlib
import dataclasses
import re
import statistics
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from tests.harness.kafka import Kafka
from tests.harness.servers import Server
from tools.bench.events import make_orders, publish
from tools.bench.measure import Run, Setup, expect, run_baseline, run_worker, take_turns, target

CONCURRENCY = 64  # The sink's default.
LATENCY = 0.020

type Sender = Callable[[str], Run]


@contextlib.contextmanager
def contenders(setup: Setup, kafka: Kafka) -> Iterator[dict[str, Sender]]:
    orders = make_orders(setup.rows, seed=1)
    topic = publish(kafka, orders)
    with tempfile.TemporaryDirectory() as folder:
        lines = Path(folder, "lines")
        lines.write_bytes(b"".join(order.json() + b"\n" for order in orders))
        yield {
            "bare libcurl loop": lambda url: run_baseline("bare_post", url, lines, CONCURRENCY),
            "oncesink, with dedup": lambda url: run_worker(
                setup, topic, {"type": "http", "url": url}
            ),
        }
    kafka.delete_matching("-ledger-bench_")


def against_nginx(setup: Setup, kafka: Kafka) -> bool:
    setup = dataclasses.replace(setup, rows=setup.rows // 2)
    print(f"HTTP to nginx, {setup.rows:,} requests and 10% duplicates", flush=True)

    def trial(send: Sender) -> Callable[[], Run]:
        def run() -> Run:
            with Server("nginx") as server:
                result = send(server.start())
                server.stop()
                keys = [line.split()[2] for line in (server.dir / "requests").open()]
            expect(
                "the number of requests and keys", (len(keys), len(set(keys))), (setup.rows,) * 2
            )
            return result

        return run

    with contenders(setup, kafka) as senders:
        bare, ours = take_turns(setup, {name: trial(send) for name, send in senders.items()})
    return target("ratio of 0.8 or more", bare.seconds / ours.seconds >= 0.8)


class SlowEndpoint(asyncio.Protocol):
    """Answers each request after LATENCY, and notes its key and how long it really took."""

    def __init__(self, keys: list[bytes], delays: list[float]) -> None:
        self.keys, self.delays, self.received = keys, delays, b""

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        assert isinstance(transport, asyncio.WriteTransport)
        self.transport = transport

    def data_received(self, data: bytes) -> None:
        self.received += data
        if self.received.endswith(b'"}'):
            self.keys += re.findall(rb"Idempotency-Key: (\S+)", self.received)
            self.received = b""
            asyncio.get_running_loop().call_later(LATENCY, self.answer, time.perf_counter())

    def answer(self, since: float) -> None:
        self.delays.append(time.perf_counter() - since)
        self.transport.write(b"HTTP/1.1 204 No Content\r\n\r\n")


def against_slow_endpoint(setup: Setup, kafka: Kafka) -> bool:
    setup = dataclasses.replace(setup, rows=setup.rows // 20)
    print(f"HTTP to a 20 ms endpoint, {setup.rows:,} requests and 10% duplicates", flush=True)
    keys: list[bytes] = []
    delays: list[float] = []
    loop = asyncio.new_event_loop()
    server = loop.run_until_complete(
        loop.create_server(lambda: SlowEndpoint(keys, delays), "127.0.0.1")
    )
    threading.Thread(target=loop.run_forever, daemon=True).start()

    def trial(send: Sender) -> Callable[[], Run]:
        def run() -> Run:
            keys.clear()
            result = send(f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}")
            expect(
                "the number of requests and keys", (len(keys), len(set(keys))), (setup.rows,) * 2
            )
            return result

        return run

    with contenders(setup, kafka) as senders:
        _, ours = take_turns(setup, {name: trial(send) for name, send in senders.items()})
    loop.call_soon_threadsafe(loop.stop)
    share = setup.rows / ours.seconds / (CONCURRENCY / LATENCY)
    print(f"  the endpoint's mean delay was {statistics.mean(delays) * 1000:.1f} ms")
    print(f"  oncesink's share of {CONCURRENCY} requests in 20 ms: {share:.2f}")
    return target("share of 0.8 or more", share >= 0.8)
