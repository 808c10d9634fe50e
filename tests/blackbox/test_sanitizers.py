"""The whole program under ASan and UBSan, and under TSan: every sink, the API, and a stop."""

import pytest
from api import serve

from tests.harness import BINARY, ROOT, wait_for

pytestmark = pytest.mark.sanitized


@pytest.mark.parametrize("preset", ["asan", "tsan"])
@pytest.mark.parametrize(
    "any_job",
    ["postgres", "redis", "kafka", "http", "clickhouse", "opensearch", "iceberg", "delta"],
    indirect=True,
)
def test_run_draws_no_report(any_job, preset, monkeypatch):
    monkeypatch.setenv("TSAN_OPTIONS", f"suppressions={ROOT}/tests/sanitizers/tsan.supp")
    job = any_job
    job.connector.setdefault("batch", {})["max_records"] = 100
    job.send_with_copies(range(300))
    job.program = [ROOT / f"build/{preset}/oncesink"]
    api = serve(job)
    # The commands that only look need not be slow.
    job.program = [BINARY]

    def has_read_all():
        api.get("/metrics")
        api.states(job.name)
        return job.counts()["read"] >= job.sent

    wait_for(has_read_all, "the first records")
    job.send_with_copies(range(300, 600))
    wait_for(has_read_all, "the rest")
    assert api.worker.terminate() == 0
    assert "Sanitizer" not in api.worker.log
    job.assert_each_once(600)
