"""The first release's own black-box tests and examples, unchanged, on this build's program."""

import os
import shutil
import subprocess
import sys

import pytest

from tests.harness import BINARY, first_release

pytestmark = pytest.mark.slow

PARTS = {
    "examples": [
        "test_postgres_modes.py::test_orders_example",
        "test_postgres_modes.py::test_payments_example_has_exact_totals_under_kills_and_resends",
        "test_redis_commands.py::test_profiles_example",
        "test_http_requests.py::test_example_sends_changes_to_two_endpoints",
        "test_scale_out.py",
    ],
    "api": ["test_api_worker.py", "test_api_cluster.py"],
    "commands": ["test_commands.py", "test_offsets.py", "test_preview.py", "test_import.py"],
}

OUTDATED = [
    # These expect that nothing is ever added: a sink, a metric, a key, or a command with no file.
    "test_api_worker.py::test_every_plugin_validates_a_stub",
    "test_api_worker.py::test_metrics_count_across_a_restart_and_satisfy_promtool",
    "test_commands.py::test_reference_is_current",
    "test_commands.py::test_every_commands_help_has_an_example_that_parses",
    # This expects one commit to clear a backlog, but the first batch after a failure is now smaller.
    "test_api_worker.py::test_an_outage_shows_in_the_metrics_and_leaves_the_worker_healthy",
    # `import` now carries more over, such as transforms and how the JDBC sink reads JSON text.
    "test_import.py::test_confluents_keys",
    "test_import.py::test_each_key_and_transform_that_is_lost_is_named",
]


@pytest.mark.parametrize("part", PARTS)
def test_the_first_releases_tests_pass(kafka, db, tmp_path, part):
    # Those tests take the program from the build folder of their own checkout.
    copy = tmp_path / "checkout"
    shutil.copytree(first_release.checkout(), copy, ignore=shutil.ignore_patterns("build", ".git"))
    (copy / "build").mkdir()
    (copy / "build/release").symlink_to(BINARY.parent)
    call = [sys.executable, "-m", "pytest", f"--basetemp={tmp_path / 'runs'}"]
    call += [f"tests/blackbox/{name}" for name in PARTS[part]]
    call += [f"--deselect=tests/blackbox/{name}" for name in OUTDATED]
    # With CI set, a test that lacks something fails, and is not skipped.
    variables = os.environ | {"PYTHONPATH": str(copy), "CI": "true"}
    assert subprocess.run(call, cwd=copy, env=variables).returncode == 0
