"""quix_sink.py BOOTSTRAP TOPIC PORT DATABASE COMMIT_SECONDS FOLDER: upserts with Quix Streams."""

import sys
import tempfile

from quixstreams import Application
from quixstreams.sinks.community.postgresql import PostgreSQLSink

bootstrap, topic, port, database, commit_seconds, folder = sys.argv[1:]
app = Application(
    bootstrap,
    consumer_group=database,
    auto_offset_reset="earliest",
    commit_interval=float(commit_seconds),
    commit_every=20_000,
    consumer_poll_timeout=min(float(commit_seconds), 0.05),
    state_dir=tempfile.mkdtemp(dir=folder),
    loglevel="WARNING",
    consumer_extra_config={"fetch.queue.backoff.ms": 10},
)
app.dataframe(app.topic(topic)).sink(
    PostgreSQLSink(
        "127.0.0.1",
        int(port),
        database,
        "postgres",
        "",
        "orders",
        primary_key_columns=["order_id"],
        upsert_on_primary_key=True,
        include_metadata=False,
        schema_auto_update=False,
    )
)
app.run()
