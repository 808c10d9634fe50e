"""Dead letters and tracing, on the status page."""

import re

import pytest
from api import serve
from browser import button, expect, open_page, send_letters
from job import events

from tests.harness import wait_for


def test_an_operator_finds_mends_purges_and_traces(job, browser):
    job.connector["errors"] = {"topic": job.kafka.create_topic(job.topic + "-errors")}
    send_letters(job, 2)
    page = open_page(browser, serve(job))
    expect(page.locator("#overview li")).to_contain_text("6")
    page.locator("#overview li a").click()
    letters, dialog = page.locator("#letters li"), page.get_by_role("dialog")
    page.get_by_label("Search the dead letters").fill("many1")
    page.keyboard.press("Enter")
    expect(letters).to_have_count(1)

    letters.locator("summary").click()
    button(letters, "Mend").click()
    expect(dialog.get_by_role("textbox")).to_have_value('{"id": "a1", "n": "many1"}')
    button(dialog, "Replay this value").click()
    expect(dialog).to_contain_text("would be rejected too")
    dialog.get_by_role("textbox").fill('{"id": "a1", "n": 1}')
    button(dialog, "Replay this value").click()
    expect(letters).to_have_count(0)
    assert job.db.rows("SELECT id, n FROM events") == [("a1", 1)]

    page.get_by_label("Search the dead letters").fill("")
    page.locator("#kinds button", has_text="no message ID").click()
    expect(letters).to_have_count(2)
    button(page, "Purge these").dblclick()
    expect(dialog).to_contain_text(re.compile("Purge 2 dead letters.*-errors remain", re.DOTALL))
    button(dialog, "Cancel").click()
    assert len(job.letters()) == 5
    button(page, "Purge these").click()
    button(dialog, "Purge").click()
    expect(page.locator("#outcome")).to_have_text("Purged 2 dead letters.")
    assert len(job.letters()) == 3

    job.send(*events(["a1"]))
    job.await_read()
    page.get_by_label("The message's ID").fill("a1")
    button(page, "Trace").click()
    expect(page.locator("#trace li .state")).to_have_text(["written", "duplicate"])
    assert page.problems == []


@pytest.mark.slow
def test_many_letters_are_counted_grouped_paged_and_replayed(job, browser):
    send_letters(job, 100)
    page = open_page(browser, serve(job), job.name)
    places = page.locator("#letters li code")
    expect(page.locator("#letters h2 small")).to_have_text("300")
    expect(page.locator("#kinds b")).to_have_text(["100"] * 3)
    expect(page.locator("#page")).to_have_text("Page 1 of 12")

    page.locator("#letters summary").nth(1).click()
    page.locator("#letters ol").evaluate("list => list.scrollTop = 500")
    button(page, "Next").click()
    expect(page.locator("#page")).to_have_text("Page 2 of 12")
    expect(places.first).to_have_text(f"{job.topic}:0:25")
    assert page.locator("#letters ol").evaluate("list => list.scrollTop") == 0
    expect(page.locator("#letters details[open]")).to_have_count(0)
    button(page, "Previous").click()
    expect(places.first).to_have_text(f"{job.topic}:0:0")
    expect(button(page, "Previous")).to_be_disabled()

    job.db.run("ALTER TABLE events DROP CONSTRAINT events_n_check")
    page.locator("#kinds button", has_text="check constraint").click()
    expect(page.locator("#page")).to_have_text("Page 1 of 4")
    button(page, "Replay these").click()
    button(page.get_by_role("dialog"), "Replay").click()
    expect(page.locator("#letters h2 small")).to_have_text("none match")
    wait_for(lambda: job.rows() == 100, "the replayed letters")
    assert "0 of them" not in page.inner_text("body") and page.problems == []


@pytest.mark.slow
def test_the_list_follows_purges_and_new_reasons_and_open_stays_with_its_letter(job, browser):
    job.send(*events("ab", n=-1))
    page = open_page(browser, serve(job), job.name)
    page.locator("#letters summary").nth(1).click()
    job.command("dead-letters purge", "--yes", "--record", f"{job.topic}:0:0")
    expect(page.locator("#letters li")).to_have_count(1)
    expect(page.locator("#letters details[open] code")).to_have_text(f"{job.topic}:0:1")
    job.db.run("ALTER TABLE events RENAME CONSTRAINT events_n_check TO renamed")
    job.command("dead-letters replay")
    expect(page.locator("#letters details[open]")).to_contain_text('"renamed"')


@pytest.mark.slow
def test_a_failed_read_of_the_letters_is_tried_again(job, browser):
    job.send({})
    page = open_page(browser, serve(job))
    page.route("**/dead-letters?*", lambda route: route.abort())
    page.locator("#overview li a").click()
    notice = page.locator("#letters > .notice").first
    expect(notice).to_contain_text("cannot be read now")
    page.unroute("**/dead-letters?*")
    expect(page.locator("#letters li")).to_have_count(1)
    expect(notice).to_be_hidden()
