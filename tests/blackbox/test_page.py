"""The status page, in a headless Chromium."""

import re

import pytest
from api import serve
from browser import expect

MARKUP = '<img src=x onerror="window.injected=1"><b>bold</b>'

pytestmark = pytest.mark.slow


def test_the_page_under_load(make_job, browser):
    job = make_job(partitions=3)
    api = serve(job, token="open-sesame")
    job.kafka.send(job.topic, [{"id": "bad", "n": MARKUP}], key=MARKUP, headers={MARKUP: MARKUP})
    page = browser.new_context(
        http_credentials={"username": "me", "password": "open-sesame"}
    ).new_page()
    problems, requested = [], []
    page.on("pageerror", lambda error: problems.append(error))
    page.on("console", lambda message: message.type == "error" and problems.append(message.text))
    page.on("request", lambda request: requested.append(request.url))
    some = re.compile(r"^[1-9]")

    with job.under_load() as sent:
        page.goto(api.url)
        page.locator("#overview li a").click()
        expect(page.locator("#state")).to_have_text("running")
        for chart in "#read", "#duplicates":
            expect(page.locator(f"{chart} b")).to_have_text(some)
            expect(page.locator(f"{chart} path.line")).to_have_attribute("d", re.compile("L.*L"))
        expect(page.locator("#partitions tbody tr")).to_have_count(3)

        letter = page.locator("#letters li")
        letter.locator("summary").click()
        expect(letter).to_contain_text("column n (integer)")
        expect(letter.locator("pre").last).to_have_text(f"key: {MARKUP}\n{MARKUP}: {MARKUP}")
        assert letter.locator("img, b").count() == 0 and page.evaluate("window.injected") is None

        page.get_by_role("button", name="Pause").click()
        expect(page.locator("#state")).to_have_text("paused")
        expect(page.locator("#partitions tfoot td").nth(1)).to_have_text(some)
        page.get_by_role("button", name="Resume").click()
        expect(page.locator("#state")).to_have_text("running")

    expect(page.locator("#partitions tfoot td").nth(2)).to_have_text(f"{sent[0]:,}")
    expect(letter.locator("details")).to_have_attribute("open", "")
    backgrounds = set()
    for scheme in "light", "dark":
        page.emulate_media(color_scheme=scheme)
        backgrounds.add(page.evaluate("getComputedStyle(document.body).backgroundColor"))
    assert len(backgrounds) == 2
    assert problems == [] and all(url.startswith(api.url) for url in requested)

    job.db.run("DROP TABLE events")
    job.send({"id": "late"})
    expect(page.locator("#errors .bad")).to_contain_text("does not exist")
    api.worker.kill()
    expect(page.locator("#outage")).to_contain_text("does not answer")


def test_another_origin_cannot_restart_a_connector_from_a_browser(job, http_job, browser):
    api = serve(job)
    http_job.endpoint.respond = lambda _: (200, {"Content-Type": "text/html"}, b"<p>elsewhere</p>")
    page = browser.new_page()
    page.goto(http_job.endpoint.url)
    with page.expect_response(re.compile("restart")) as answer:
        page.evaluate(
            "url => fetch(url, {method: 'POST', mode: 'no-cors'}).catch(() => {})",
            f"{api.url}/connectors/{job.name}/restart",
        )
    assert answer.value.status == 403
