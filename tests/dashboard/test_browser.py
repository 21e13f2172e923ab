"""The page in a real Chromium. Every test also fails on a script error or a request to anywhere else."""

import json
import re
import shutil

import pytest

from elbowroom.cli import main
from tests.dashboard import serving
from tests.replay import samples

pytestmark = pytest.mark.slow

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    program = shutil.which("chromium")
    assert program, "run .ci/tools/chromium.sh"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=QUIET)


@pytest.fixture
def page(browser, site):
    context = browser.new_context(viewport={"width": 1280, "height": 900}, color_scheme="light")
    page, problems = context.new_page(), []
    page.on("pageerror", lambda error: problems.append(error))
    page.on("console", lambda message: "Failed to load" in message.text or problems.append(message.text))
    page.on("request", lambda sent: sent.url.startswith((site.url, "file:")) or problems.append(sent.url))
    yield page
    assert page.evaluate("window.ran") is None and page.locator("img").count() == 0
    context.close()
    assert problems == []


@pytest.fixture
def expect():
    from playwright.sync_api import expect

    expect.set_options(timeout=30_000)
    return expect


@pytest.fixture
def full(scratch_home, tmp_path):
    serving.write_transcripts(scratch_home)
    serving.write_project(tmp_path)
    return serving.fill_archive()


def tab_to(page, target):
    target.wait_for()
    for _ in range(60):
        if target.evaluate("node => node === document.activeElement"):
            return
        page.keyboard.press("Tab")
    raise AssertionError("the keyboard cannot reach it")


def lines_of(page, pane):
    return page.get_by_role("group", name=pane).locator("> div").all_text_contents()


def test_spend_is_charted_day_by_day_with_the_idle_days(page, site, full, expect):
    page.goto(site.url)
    report = site.ask("spend")
    expect(page.locator(".tile").first).to_contain_text(f"${report['totals']['cost']:.2f}")
    chart = page.get_by_role("slider", name="Spend by day")
    expect(chart).to_have_attribute("aria-valuemax", "4")
    expect(chart.locator("rect")).to_have_count(2)
    heights = [float(bar.get_attribute("height")) for bar in chart.locator("rect").all()]
    assert heights[0] / heights[1] == pytest.approx(16 / 3)
    tab_to(page, chart)
    page.keyboard.press("End")
    last = report["rows"][-1]
    expect(chart).to_have_attribute(
        "aria-valuetext", re.compile(rf"{last['day']}, 3 requests.*{last['cost']:.2f}")
    )


def test_a_filter_keeps_the_keyboards_place(page, site, full, expect):
    page.goto(site.url)
    for name in ("Week", "Month"):
        tab_to(page, page.get_by_role("button", name=name))
        page.keyboard.press("Enter")
        expect(page.get_by_role("slider", name=f"Spend by {name.lower()}")).to_be_visible()
        expect(page.get_by_role("button", name=name)).to_be_focused()
    page.get_by_role("button", name="Proxy").click()
    expect(page.get_by_text("No requests here")).to_be_visible()


def test_an_unknown_model_is_unpriced_not_free(page, site, scratch_home, expect):
    rows = json.dumps(samples.claude_rows(samples.conversation())).replace(samples.MODEL, "mystery")
    samples.write_rows(scratch_home / ".claude" / "projects" / "p" / "s.jsonl", json.loads(rows))
    page.goto(site.url)
    expect(page.locator(".tile dd").first).to_have_text("unpriced")
    expect(page.get_by_role("region", name="By model")).to_contain_text("unpriced")
    assert "$0" not in page.locator("main").inner_text()


def test_the_keyboard_alone_reaches_a_folds_digest_and_its_sources(page, site, full, expect):
    page.goto(site.url)
    page.keyboard.press("2")
    tab_to(page, page.get_by_role("link", name="live"))
    page.keyboard.press("Enter")
    chart = page.get_by_role("slider", name="Tokens in the window")
    folds = [(number, each) for number, each in enumerate(full, 1) if each.folded]
    expect(chart.locator("[data-cut=fold]")).to_have_count(len(folds))
    for kind in ("digest", "user", "calls", "results"):
        expect(chart.locator(f"[data-layer={kind}]")).to_have_count(1)
    tab_to(page, chart)
    page.keyboard.press("Shift+ArrowRight")
    number, fitted = folds[0]
    expect(chart).to_have_attribute(
        "aria-valuetext", re.compile(f"Request {number} · Fold.* {fitted.tokens_after:,},")
    )
    page.keyboard.press("Enter")
    expect(page.get_by_role("dialog")).to_be_visible()
    assert lines_of(page, "The digest") == fitted.digest.split("\n")
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    expect(page.locator(".pane .lines")).to_have_count(2)
    page.keyboard.press("Escape")
    expect(page.get_by_role("dialog")).to_have_count(0)
    expect(chart).to_be_focused()


def test_what_the_model_saw_stands_beside_the_original(page, site, full, expect):
    page.goto(f"{site.url}#conversation?key=store:live")
    page.get_by_role("region", name="What the model saw").get_by_role("button").click()
    expect(page.get_by_role("dialog")).to_be_visible()
    sent = full[1].request["messages"][2]["content"][0]["content"]
    assert lines_of(page, "What the model saw") == sent.split("\n")
    assert lines_of(page, "The original") == serving.TEST_LOG.split("\n")
    left, right = (pane.bounding_box() for pane in page.locator(".pane").all())
    assert left["y"] == right["y"] and left["x"] < right["x"]
    expect(page.locator(".cut", has_text="test_case_150 ")).to_have_count(1)


def test_a_transcript_marks_its_compaction_and_can_be_replayed(page, site, full, expect):
    page.goto(f"{site.url}#conversations")
    page.get_by_label("Filter").fill("fix it")
    expect(page.locator("tbody tr")).to_have_count(1)
    page.locator("tbody a").click()
    expect(page.get_by_role("heading", level=1)).to_have_text(f"Fix it {serving.MARKUP}")
    expect(page.locator("[data-cut=compaction]")).to_have_count(1)
    page.get_by_role("link", name="Replay with Elbowroom").click()
    page.get_by_role("button", name="32k").click()
    expect(page.get_by_text("budget 32,000 tokens")).to_be_visible()
    expect(page.get_by_role("region", name="Beside the usual").locator("tbody tr")).to_have_count(6)


def test_search_opens_the_original_at_the_line_found(page, site, full, expect):
    page.goto(site.url)
    page.keyboard.press("/")
    expect(page.get_by_role("searchbox")).to_be_focused()
    page.keyboard.type("needle_in_log\n")
    expect(page.locator("mark")).to_have_text("needle_in_log")
    page.locator(".hits button").click()
    expect(page.locator(".found")).to_have_text(f"ERROR {serving.MARKUP} needle_in_log")
    expect(page.locator(".found")).to_be_in_viewport()


def check_treemap(page, expect, report):
    cells = page.get_by_role("toolbar").get_by_role("button")
    sizes = {
        each["name"]: each["resident_tokens"] for each in report["components"] if each["resident_tokens"] > 0
    }
    expect(cells).to_have_count(len(sizes))
    expect(cells.first).not_to_be_empty()
    frame = page.get_by_role("toolbar").bounding_box()
    for cell in cells.all():
        box, name = cell.bounding_box(), cell.get_attribute("aria-label").rpartition(":")[0]
        share = box["width"] * box["height"] / (frame["width"] * frame["height"])
        assert share == pytest.approx(sizes[name] / sum(sizes.values()), abs=0.005)
    tab_to(page, cells.first)
    page.keyboard.press("End")
    expect(page.locator(".details h3")).to_have_text("planner")


def test_the_audits_areas_are_in_proportion_to_tokens(page, site, full, expect):
    page.goto(f"{site.url}#audit")
    check_treemap(page, expect, site.ask("audit"))


def test_the_audit_as_one_file(page, site, full, expect, tmp_path):
    main(["audit", str(tmp_path), "--html", str(tmp_path / "audit.html")])
    page.goto((tmp_path / "audit.html").as_uri())
    check_treemap(page, expect, site.ask("audit"))


def test_a_replay_as_one_file(page, expect, tmp_path, capsys):
    for name, messages in (("a", serving.messages()), ("b", samples.conversation(samples.reads(2)))):
        (tmp_path / f"{name}.json").write_text(
            json.dumps({"id": name + serving.MARKUP, "messages": messages})
        )
    saved = tmp_path / "replay page.html"
    assert main(["replay", str(tmp_path), "--budget", "4k", "--json", "--html", str(saved)]) == 0
    report = json.loads(capsys.readouterr().out)
    page.goto(saved.as_uri())
    total = page.get_by_role("region", name="All conversations").locator("tr.ours")
    expect(total).to_contain_text(f"{report['scores'][0]['cost_pct']:.1f}%")
    expect(page.locator("[data-cut=fold]")).to_have_count(report["scores"][0]["folds"])
    page.get_by_role("button", name="Never trimming").click()
    expect(page.locator("[data-cut]")).to_have_count(0)
    page.get_by_role("region", name="What the model saw").get_by_role("button").click()
    expect(page.get_by_role("dialog")).to_be_visible()
    assert lines_of(page, "The original") == serving.TEST_LOG.split("\n")
    page.keyboard.press("Escape")
    page.get_by_role("combobox").select_option(index=1)
    expect(page.get_by_role("slider").first).to_have_attribute("aria-valuemax", "3")
    page.get_by_role("link", name="Search").click()
    page.get_by_role("searchbox").fill("needle_in_log")
    page.keyboard.press("Enter")
    expect(page.locator(".hits li")).to_have_count(1)


def luminance(colour):
    channels = (int(value) / 255 for value in re.findall(r"\d+", colour)[:3])
    linear = [value / 12.92 if value <= 0.04045 else ((value + 0.055) / 1.055) ** 2.4 for value in channels]
    return 0.2126 * linear[0] + 0.7152 * linear[1] + 0.0722 * linear[2]


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_the_theme_follows_the_system_and_the_button_and_stays_readable(page, site, full, expect, scheme):
    def shade(selector, name):
        return luminance(page.locator(selector).first.evaluate(f"node => getComputedStyle(node).{name}"))

    page.emulate_media(color_scheme=scheme)
    page.goto(f"{site.url}#conversations")
    expect(page.locator("tbody")).to_be_visible()
    paper = shade("body", "backgroundColor")
    assert (paper < 0.5) == (scheme == "dark")
    for selector in ("h1", ".soft", "tbody a", "th"):
        darker, lighter = sorted((paper, shade(selector, "color")))
        assert (lighter + 0.05) / (darker + 0.05) >= 4.5
    page.get_by_role("button", name="theme").click()
    assert (shade("body", "backgroundColor") < 0.5) == (scheme == "light")


def test_no_view_is_wider_than_a_phone(page, site, full, expect):
    page.set_viewport_size({"width": 380, "height": 800})
    views = {
        "spend": "Spend",
        "conversation?key=store:live": "live",
        "search?q=compute": "Search",
        "audit": "Before",
    }
    for view, title in views.items():
        page.goto(f"{site.url}#{view}")
        expect(page.get_by_role("heading", level=1)).to_contain_text(title)
        assert page.evaluate("document.documentElement.scrollWidth") <= 380, view


def test_empty_views_and_errors_say_what_is_wrong(page, site, expect):
    page.goto(site.url)
    expect(page.get_by_text("No requests here")).to_be_visible()
    page.keyboard.press("2")
    expect(page.get_by_text("No conversations yet")).to_be_visible()
    page.goto(f"{site.url}#conversation?key=store:gone")
    expect(page.get_by_role("alert")).to_contain_text("no session 'gone'")
