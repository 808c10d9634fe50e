"""What the status page shows when something is wrong."""

import os
import re
import time
from pathlib import Path

import pytest
from api import Api, serve
from browser import PHONE, button, expect, open_page, send_letters
from job import Gate, events

from tests.harness import BINARY
from tests.harness.kafka import Kafka, Sender
from tests.harness.process import Process
from tests.harness.proxy import Proxy

pytestmark = pytest.mark.slow


def add_connectors(job, count=0, **others):
    """Each reads the job's topic into its table, unless its keys say otherwise."""
    others |= {f"more{i:02}": {} for i in range(count)}
    job.worker_keys["connectors"] = [
        job.connector | {"name": name, "group": f"{job.group}-{name}"} | keys
        for name, keys in others.items()
    ]


def test_lag_is_shown_while_paused_and_after_a_failure(job, browser):
    api = serve(job)
    page = open_page(browser, api, job.name)
    expect(page.locator("#state")).to_have_text("running")
    button(page, "Pause").click()
    expect(page.locator("#state")).to_have_text("paused")
    job.send(*events(range(5)))
    job.kafka.grow(job.topic, 2)
    sender = Sender(job.kafka.bootstrap)
    sender.send(job.topic, {"id": "new"}, partition=1)
    sender.flush()
    expect(page.locator("#lag b")).to_have_text("6")
    expect(page.locator("#partitions tbody tr").nth(1)).to_contain_text("not read yet")
    job.db.run("DROP TABLE events")
    button(page, "Resume").click()
    expect(page.locator("#state")).to_have_text("failed")
    expect(page.locator("#lag b")).to_have_text("6")
    job.db.run("CREATE TABLE events (id text)")
    button(page, "Restart").click()
    expect(page.locator("#lag b")).to_have_text("0")
    # The chart's scale still reaches the backlog that there was.
    expect(page.locator("#lag text").nth(2)).to_have_text("6")


def test_trouble_comes_first(job, browser):
    tables = {"behind": "held", "failed": "missing", "letters": "strict"}
    job.db.run("CREATE TABLE held (id text); CREATE TABLE strict (id text CHECK (false))")
    Gate(job.db, "held")
    add_connectors(
        job,
        all_well={},
        **{name: {"sink": job.sink | {"table": table}} for name, table in tables.items()},
    )
    job.send(*events(range(3)), timestamp=int(time.time() * 1000) - 44_000)
    page = open_page(browser, serve(job))
    expect(page).to_have_title("1 failed, 2 need a look · oncesink")
    expect(page.locator("#overview li b")).to_have_text(["failed", "behind", "letters", "all_well"])
    # It has failed before its first commit.
    expect(page.locator("#overview li [data-label=Lag]").first).to_have_text(re.compile("^3 · "))
    expect(page.locator("#overview li").first).to_contain_text("does not exist")
    for name, tone in ("behind", "warn"), ("letters", "warn"), ("all_well", "good"):
        expect(page.locator(f"nav a[href='#{name}']")).to_have_attribute("data-tone", tone)
    page.locator("nav a", has_text="all_well").click()
    expect(page).to_have_title(re.compile("^1 failed.*all_well: running"))


def test_double_clicks_do_one_thing_and_the_focus_stays(job, browser):
    api = serve(job)
    page = open_page(browser, api, job.name)
    expect(page.locator("#state")).to_have_text("running")
    places = [button(page, name).bounding_box() for name in ("Pause", "Resume", "Restart")]
    for name, state in ("Pause", "paused"), ("Resume", "running"):
        button(page, name).dblclick(delay=150)
        expect(page.locator("#state")).to_have_text(state)
        button(page, name).click(force=True)
        expect(button(page, name)).to_be_focused()
        assert [
            button(page, name).bounding_box() for name in ("Pause", "Resume", "Restart")
        ] == places
    button(page, "Restart").dblclick(delay=150)
    api.worker.await_log("restarting")
    expect(button(page, "Restart")).to_be_focused()
    assert re.findall(r"API: \w+ \S+/(\w+)", api.worker.log) == ["pause", "resume", "restart"]


def test_a_pause_with_no_answer_is_in_doubt_until_it_shows(job, browser):
    api = serve(job)
    page = open_page(browser, api, job.name)
    held = []
    page.route("**/pause", held.append)
    button(page, "Pause").click()
    expect(page.locator("#refusal")).to_have_text(
        re.compile("not known whether.*no answer came within 12 s")
    )
    api.call("PUT", f"/connectors/{job.name}/pause", status=202)
    expect(page.locator("#refusal")).to_be_hidden(timeout=10_000)


def test_a_past_error_says_when_it_ended(job, browser):
    with Proxy(int(re.search(r":(\d+)/", job.db.url)[1])) as proxy:
        job.sink.update(url=job.db.url_at(proxy.port), timeout="1s")
        page = open_page(browser, serve(job), job.name)
        expect(page.locator("#state")).to_have_text("running")
        with proxy.stalled():
            job.send(*events("a"))
            expect(page.locator("#errors")).to_contain_text(re.compile(r"Retrying for [5-9]\.\d s"))
        past = page.locator("#errors .past small")
        expect(past).to_have_text(re.compile(r"ended [0-3]\.\d s ago, after ([5-9]\.\d|\d\d) s"))


def test_a_frozen_worker_shows_soon_and_the_banner_stays_in_view(job, browser):
    send_letters(job, 10)
    api = serve(job)
    page = open_page(browser, api, job.name, viewport={"width": 1200, "height": 500})
    expect(page.locator("#letters li")).to_have_count(25)
    page.locator("#config").scroll_into_view_if_needed()
    api.worker.freeze()
    banner = page.locator("#outage")
    expect(banner).to_contain_text("no answer came within 3 s")
    expect(banner).to_be_in_viewport()
    expect(page).to_have_title("No answer · oncesink")
    api.worker.thaw()
    expect(banner).to_be_hidden()


def test_a_link_to_no_connector_shows_none(job, browser):
    page = open_page(browser, serve(job), "misspelt")
    expect(page.locator("#unknown")).to_contain_text("no connector named “misspelt”")
    expect(page.get_by_role("button")).to_have_count(0)
    page.get_by_role("link", name="See all connectors").click()
    expect(page.locator("#overview li")).to_have_count(1)


CONTRAST = """node => {
    const pen = new OffscreenCanvas(1, 1).getContext("2d");
    const brightness = (...layers) => {
        for (const color of layers) { pen.fillStyle = color; pen.fillRect(0, 0, 1, 1); }
        const [r, g, b] = [...pen.getImageData(0, 0, 1, 1).data].map((c) => ((c / 255 + 0.055) / 1.055) ** 2.4);
        return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
    };
    const [page, own] = [getComputedStyle(document.body), getComputedStyle(node)];
    const [back, text] = [brightness(page.backgroundColor, own.backgroundColor), brightness(own.color)];
    return Math.max(back / text, text / back);
}"""


def test_a_phone_with_twenty_connectors(job, browser):
    add_connectors(job, 20)
    send_letters(job, 1)
    page = open_page(browser, serve(job), "more07", **PHONE)
    expect(page.locator("#state")).to_have_text("running")
    expect(page.locator("#name")).to_be_in_viewport()
    page.locator("#letters summary").first.tap()
    for control in page.locator(":is(button, input, select, aside a):visible").all():
        box = control.bounding_box()
        assert min(box["width"], box["height"]) >= 44, control
    assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["viewport"]["width"]
    for scheme in "light", "dark":
        page.emulate_media(color_scheme=scheme)
        for tone in "good", "warn", "bad", "calm", "quiet":
            measure = f"node => {{ node.dataset.tone = '{tone}'; return ({CONTRAST})(node); }}"
            assert page.locator("#state").evaluate(measure) >= 4.5, (scheme, tone)
    page.locator("#home").tap()
    expect(page.locator("#overview li")).to_have_count(20)


def test_a_token_that_is_replaced_asks_once_to_sign_in(job, browser, tmp_path):
    (token := tmp_path / "token").write_text("first-token")
    api = serve(job, token=f"${{file:{token}}}")
    page = open_page(browser, api, http_credentials={"username": "me", "password": "first-token"})
    expect(page.locator("#overview li")).to_have_count(1)
    token.write_text("second-token")
    with page.expect_response(lambda answer: answer.status == 401) as refused:
        expect(page.locator("#outage")).to_contain_text("no longer takes this token")
    assert "www-authenticate" not in refused.value.headers
    # The browser's prompt is cancelled, since it has no other password.
    button(page, "Sign in again").click()
    expect(page.get_by_role("heading")).to_have_text("Sign in to oncesink")


def test_wording_and_a_command_that_works_from_anywhere(job, browser):
    job.dedup["ttl"] = "forever"
    job.worker_keys["api"] = {"listen": "127.0.0.1:0"}
    job.send({})
    call = [BINARY, "run", os.path.relpath(job.file())]
    with Process(call, job.path.with_suffix(".log")) as worker:
        page = open_page(browser, Api(worker), job.name)
        expect(page.locator("#summary")).to_contain_text("once per value.id, with no time limit")
        command = page.locator("#letters footer code")
        expect(command).to_contain_text("dead-letters list")
        assert Path(command.inner_text().split()[3]) == job.path


def test_kafka_goes_down_under_an_open_page(make_job, own_kafka, browser):
    job = make_job(kafka=Kafka(own_kafka.address))
    job.send(*events("a"), {})
    page = open_page(browser, serve(job), job.name)
    expect(page.locator("#letters li")).to_have_count(1)
    own_kafka.crash()
    expect(page.locator("#state")).to_have_text("retrying")
    expect(page.locator("#errors")).to_contain_text("Kafka")
    expect(page.locator("#partitions .notice")).to_contain_text("Kafka does not answer")
    expect(page.locator("#partitions tbody tr")).to_have_count(1)
    expect(page).to_have_title(re.compile("1 needs a look"))
    # The worker still answers, and so does the ledger.
    expect(page.locator("#outage")).to_be_hidden()
    button(page, "Purge all").click()
    button(page.get_by_role("dialog"), "Purge").click()
    expect(page.locator("#letters h2 small")).to_have_text("none")
    own_kafka.start()
    expect(page.locator("#state")).to_have_text("running", timeout=90_000)
    expect(page.locator("#partitions .notice")).to_be_hidden()
    assert page.problems == []
