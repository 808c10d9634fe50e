"""A headless Chromium, and the status page in it."""

from playwright.sync_api import expect

QUIET = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
]
PHONE = {"viewport": {"width": 390, "height": 800}, "has_touch": True, "is_mobile": True}

expect.set_options(timeout=40_000)


def open_page(browser, api, name="", **options):
    """The page's `problems` gathers its scripts' errors."""
    page = browser.new_context(**options).new_page()
    page.problems = []
    page.on("pageerror", lambda error: page.problems.append(error))
    page.goto(f"{api.url}/ui#{name}")
    return page


def button(within, name):
    return within.get_by_role("button", name=name, exact=True)


def send_letters(job, count):
    """Sends so many of each of three kinds, each with a value of its own in the reason."""
    job.send(
        *[
            value
            for i in range(count)
            for value in ({"id": f"a{i}", "n": f"many{i}"}, {"id": f"b{i}", "n": -i - 1}, {"n": i})
        ]
    )
