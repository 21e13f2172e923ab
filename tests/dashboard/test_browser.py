"""The page in real browsers. Every test also fails on a script error or a request to anywhere else."""

import json
import re
from urllib.parse import urlencode

import pytest

from elbowroom import Engine
from elbowroom.cli import main
from tests.dashboard import serving
from tests.dashboard.browsers import playwright_api, running_browser
from tests.replay import samples

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module", params=["chromium", "firefox"])
def browser(request, tmp_path_factory):
    with running_browser(request.param, tmp_path_factory.mktemp("browser")) as running:
        yield running


@pytest.fixture
def page(browser, site):
    context = browser.new_context(viewport={"width": 1280, "height": 900})
    page, problems, own = context.new_page(), [], ("http://127.0.0.1:", "file:", "data:")
    page.on("pageerror", lambda error: problems.append(error))
    page.on("console", lambda message: "Failed to load" in message.text or problems.append(message.text))
    page.on("request", lambda sent: sent.url.startswith(own) or problems.append(sent.url))
    yield page
    assert page.evaluate("window.ran") is None and page.locator("img").count() == 0
    context.close()
    assert problems == []


@pytest.fixture
def expect():
    expect = playwright_api().expect
    expect.set_options(timeout=30_000)
    return expect


@pytest.fixture
def full(scratch_home, tmp_path):
    serving.write_transcripts(scratch_home)
    serving.write_project(tmp_path)
    return serving.fill_archive()


@pytest.fixture
def mixed(full, scratch_home):
    serving.write_costly_session(scratch_home)
    return serving.run_behind_proxy(scratch_home)


def tab_to(page, target):
    target.wait_for()
    for _ in range(60):
        if target.evaluate("node => node === document.activeElement"):
            return
        page.keyboard.press("Tab")
    raise AssertionError("the keyboard cannot reach it")


def lines_of(page, pane):
    return page.get_by_role("group", name=pane).locator("> div").all_text_contents()


def compared_lines(page):
    describe = """lines => lines.map(line => ({text: line.textContent, top: line.getBoundingClientRect().top,
        isColoured: getComputedStyle(line).backgroundColor !== "rgba(0, 0, 0, 0)"}))"""
    return [
        page.locator(f".compared .pair > :{side}-child .line").evaluate_all(describe)
        for side in ("first", "last")
    ]


def reload(page):
    page.reload()
    page.locator("main[aria-busy=false]").wait_for()


def back(page):
    page.evaluate("history.back()")


def scroll_of(page):
    """After the frame in which the page hears of a scroll."""
    return page.evaluate("new Promise(done => requestAnimationFrame(() => setTimeout(() => done(scrollY))))")


def test_the_first_page_ranks_sessions_as_cost_does(page, site, mixed, expect, capsys):
    main(["cost", "--by", "session", "--json"])
    report = json.loads(capsys.readouterr().out)
    page.goto(site.url)
    costs = [f"${row['cost']:.2f}" for row in report["rows"]]
    expect(page.locator("tbody td.cost")).to_have_text([*costs, "–", "–"])
    expect(page.locator("tfoot td.cost")).to_have_text(f"${report['totals']['cost']:.2f}")
    for project in ("…/work/src/app", "…/play/src/app"):
        expect(page.get_by_text(project, exact=True)).to_have_count(1)
    page.keyboard.press("2")
    remedy = page.get_by_role("region", name="What to do").locator("tbody tr").first
    expect(remedy).to_contain_text(f"${report['remedies'][0]['saves']:.2f}")
    back(page)
    page.get_by_role("region", name="Sessions").locator("tbody a").first.click()
    expect(page.locator(".tile dd").first).to_have_text(costs[0])
    expect(page.locator("circle.miss")).to_have_count(1)
    page.get_by_role("combobox").select_option(index=1)
    expect(page.get_by_role("slider")).to_have_attribute("aria-valuemax", "3")


def test_each_figure_of_spend_leads_to_sessions_that_add_up_to_it(page, site, mixed, expect):
    page.goto(f"{site.url}#spend")
    figures = {
        ".tile:has-text('Estimated cost') a": "cost",
        ".tile:has-text('Saved') a": "saved",
        "[aria-label='By model'] .number a": "cost",
        "[aria-label='By project'] tr:last-child .number a": "cost",
        "[aria-label='Cache misses'] a": "misses",
    }
    for selector, column in figures.items():
        figure = page.locator(selector).inner_text()
        page.locator(selector).click()
        expect(page.locator(f"tfoot td.{column}")).to_have_text(figure)
        back(page)
    page.get_by_role("slider").locator("rect").first.click()
    expect(page.locator("tfoot td.cost")).to_have_text(f"${site.ask('spend')['rows'][0]['cost']:.2f}")


def test_reload_and_back_keep_the_filter_and_the_order(page, site, mixed, expect):
    page.goto(site.url)
    page.get_by_label("Filter").fill("fix timeout")
    page.get_by_role("button", name="Folds").click()
    expect(page.locator("tbody tr")).to_have_count(4)
    page.locator("tbody a").first.click()
    expect(page.locator("[data-cut=fold]")).to_have_count(sum(each.folded for each in mixed))
    back(page)
    expect(page.get_by_label("Filter")).to_have_value("fix timeout")
    reload(page)
    expect(page.locator("tbody tr")).to_have_count(4)
    expect(page.locator("[aria-sort]")).to_have_text("Folds")


def test_reload_keeps_an_open_hit_the_scroll_and_the_theme_and_back_closes_the_hit(page, site, expect):
    with Engine() as engine:
        for number in range(12):
            engine.compress(f"needle {'abcdefghijkl'[number] * 9}", session="live")
    page.goto(f"{site.url}#search?q=needle")
    page.get_by_role("button", name="Dark theme").click()
    page.locator(".hits button").last.click()
    found, scroll = page.locator(".found").inner_text(), scroll_of(page)
    reload(page)
    expect(page.locator(".found")).to_have_text(found)
    assert scroll_of(page) == scroll > 0
    assert page.evaluate("getComputedStyle(document.documentElement).colorScheme") == "dark"
    back(page)
    expect(page.get_by_role("dialog")).to_have_count(0)
    page.locator(".hits a").last.click()
    expect(page.get_by_role("heading", level=1)).to_have_text("live")
    back(page)
    expect(page.locator(".hits li")).to_have_count(12)
    assert scroll_of(page) == scroll


def test_either_half_of_a_folds_marker_opens_that_folds_digest(page, site, full, expect):
    page.goto(f"{site.url}#session?id=live")
    number, fitted = [(number, each) for number, each in enumerate(full, 1) if each.folded][-1]
    marker = page.locator("[data-cut=fold] path").last
    marker.wait_for()
    box = marker.bounding_box()
    for across in (0.15, 0.85):
        page.mouse.click(box["x"] + across * box["width"], box["y"] + 2)
        expect(page.get_by_role("dialog", name=f"Request {number}")).to_be_visible()
        assert lines_of(page, "The digest") == fitted.digest.split("\n")
        page.get_by_role("button", name="Close").click()
        expect(page.get_by_role("dialog")).to_have_count(0)


def test_a_subagents_folds_are_reached_from_its_sessions_page(page, site, scratch_home, expect):
    serving.write_costly_session(scratch_home)
    folds = sum(each.folded for each in serving.fill_archive("s10/b2"))
    page.goto(f"{site.url}#session?id=s10")
    expect(page.locator(".tile:has-text('Folds') dd").first).to_have_text(str(folds))
    page.get_by_role("region", name="other conversations").get_by_role("link").click()
    expect(page.locator("[data-cut=fold]")).to_have_count(folds)


def test_a_hit_says_who_wrote_it_where_and_when(page, site, scratch_home, expect):
    messages = [{"role": "user", "content": f"Rotate the lease with {serving.KEY}"}]
    for name in ("work", "play"):
        rows = samples.claude_rows(messages, session=name, cwd=f"/home/{name}/src/app")
        samples.write_rows(scratch_home / ".claude" / "projects" / name / f"{name}.jsonl", rows)
        messages = [{"role": "user", "content": "Why does a lease end early on the second shard?"}]
    main(["import"])
    page.goto(f"{site.url}#search?q=lease")
    expect(page.locator(".hits li")).to_have_count(2)
    page.get_by_role("link", name="…/work/src/app").click()
    expect(page.locator(".hits li")).to_have_count(1)
    expect(page.locator(".hits li")).to_contain_text(re.compile(r"User.*with \[secret\]May 2\d, 2026"))
    assert serving.KEY not in page.content()


def test_near_misses_are_apart_and_a_phrase_that_is_nowhere_finds_nothing(page, site, expect, tmp_path):
    messages = samples.conversation(samples.exchange(1, "所有的文件\nthe quick brown fox", command="cat a"))
    with Engine() as engine:
        engine.archive({"messages": messages}, "live")
    (tmp_path / "a.json").write_text(json.dumps(messages))
    main(["replay", str(tmp_path / "a.json"), "--html", str(tmp_path / "a.html")])
    for url in (site.url, (tmp_path / "a.html").as_uri()):
        for query, count in (('"brown quick"', 0), ('"quick brown"', 1), ("所有权", 0), ("所有", 1)):
            page.goto(f"{url}#search?{urlencode({'q': query})}")
            expect(page.get_by_role("searchbox")).to_have_value(query)
            expect(page.get_by_role("list", name="Matches").locator("li")).to_have_count(count)
            expect(page.get_by_text("Nothing found")).to_have_count(1 - count)
    page.goto(f"{site.url}#search?q=quick+zebra")
    expect(page.get_by_role("list", name="Near misses")).to_contain_text("lacks zebra")
    expect(page.get_by_text("Nothing found")).to_be_visible()


def test_a_hit_in_one_line_of_json_is_marked_and_on_screen(page, site, expect):
    records = [
        {"id": number, "state": "lease expired" if number == 2_000 else "lease held"}
        for number in range(3_000)
    ]
    with Engine() as engine:
        engine.compress(json.dumps(records), session="live")
    for query in ("lease+expired", "expiring"):
        page.goto(f"{site.url}#search?q={query}")
        expect(page.get_by_role("searchbox")).to_have_value(query.replace("+", " "))
        page.locator(".hits button").click()
        expect(page.locator("dialog mark", has_text="expired")).to_be_in_viewport()


def test_with_the_library_alone_spend_shows_the_savings(page, site, expect):
    serving.fill_archive()
    page.goto(f"{site.url}#spend")
    saved = site.ask("spend")["why"]["saved"]["net_cost"]
    expect(page.locator(".tile dd").first).to_contain_text(f"${abs(saved):.2f}")


def test_the_audit_names_the_fix_and_its_saving(page, site, expect, tmp_path):
    serving.write_project(tmp_path)
    (tmp_path / ".claude" / "rules").mkdir()
    for name in ("one", "copy"):
        (tmp_path / ".claude" / "rules" / f"{name}.md").write_text(
            "Test every change before a commit.\n" * 40
        )
    page.goto(f"{site.url}#audit")
    card, saving = page.get_by_role("region", name="audit --fix"), site.ask("audit")["fix"]["saves_tokens"]
    expect(card).to_contain_text(f"{saving:,} tokens in every request")
    expect(card.locator("pre")).to_contain_text("elbowroom audit --fix ")


def test_a_tab_from_an_earlier_run_says_what_to_do(page, expect, tmp_path):
    with serving.serving(tmp_path) as earlier:
        page.goto(earlier.url)
        expect(page.get_by_text("No sessions yet")).to_be_visible()
    page.keyboard.press("2")
    expect(page.get_by_role("alert")).to_contain_text("The dashboard has stopped")
    with serving.serving(tmp_path, earlier.dashboard.server_address[1]):
        page.keyboard.press("1")
        expect(page.get_by_role("alert")).to_contain_text("Open the new address")


def test_spend_is_charted_day_by_day_with_the_idle_days(page, site, full, expect):
    page.goto(f"{site.url}#spend")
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
    page.goto(f"{site.url}#spend")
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
    page.goto(f"{site.url}#spend")
    expect(page.locator(".tile dd").first).to_have_text("unpriced")
    expect(page.get_by_role("region", name="By model")).to_contain_text("unpriced")
    assert "$0" not in page.locator("main").inner_text()


def test_the_keyboard_alone_reaches_a_folds_digest_and_its_sources(page, site, full, expect):
    page.goto(site.url)
    tab_to(page, page.locator("a[href$='id=live']"))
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
    page.get_by_role("button", name="more lines").click()
    sent, original = compared_lines(page)
    shown = full[1].request["messages"][2]["content"][0]["content"]
    assert [line["text"] for line in sent] == shown.split("\n")
    assert [line["text"] for line in original] == serving.TEST_LOG.split("\n")
    levels = {line["text"]: line["top"] for line in sent}
    for line in original:
        assert levels.get(line["text"]) == (None if line["isColoured"] else line["top"])


def test_a_transcript_marks_its_compaction_and_can_be_replayed(page, site, full, expect):
    page.goto(f"{site.url}#conversations")
    page.get_by_label("Filter").fill("fix s1")
    expect(page.locator("tbody tr")).to_have_count(1)
    page.locator("tbody a").click()
    expect(page.get_by_role("heading", level=1)).to_have_text(f"Fix it {serving.MARKUP}")
    expect(page.locator("[data-cut=compaction]")).to_have_count(1)
    page.get_by_role("link", name="Replay with Elbowroom").click()
    page.get_by_role("button", name="32k").click()
    expect(page.get_by_text("budget 32,000 tokens")).to_be_visible()
    expect(page.get_by_role("region", name="Beside the usual").locator("tbody tr")).not_to_have_count(0)
    assert page.locator(".scroll").evaluate_all("tables => tables.every(t => t.scrollWidth <= t.clientWidth)")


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
    assert compared_lines(page)[1][-1]["text"] == serving.TEST_LOG.split("\n")[-1]
    page.keyboard.press("Escape")
    expect(page.get_by_role("dialog")).to_have_count(0)
    page.get_by_role("combobox").select_option(index=1)
    reload(page)
    expect(page.get_by_role("button", name="Never trimming")).to_have_attribute("aria-pressed", "true")
    expect(page.get_by_role("slider").first).to_have_attribute("aria-valuemax", "3")
    page.get_by_role("link", name="Search").click()
    page.get_by_role("searchbox").fill("needle_in_log")
    page.keyboard.press("Enter")
    expect(page.locator(".hits li")).to_have_count(1)


def test_a_transcripts_replay_names_its_command_and_fits_1280_pixels(page, expect, tmp_path, capsys):
    rows = samples.claude_rows(samples.conversation(samples.reads(9)), compact_at=9)
    log, saved = samples.write_rows(tmp_path / "a.jsonl", rows), tmp_path / "a.html"
    assert main(["replay", str(log), "--budget", "24k,32k", "--json", "--html", str(saved)]) == 0
    command = json.loads(capsys.readouterr().out)["recommendation"]["command"]
    page.goto(saved.as_uri())
    expect(page.get_by_role("region", name="What to do")).to_contain_text(command)
    page.get_by_role("button", name="As it ran").click()
    expect(page.locator("[data-cut=compaction]")).to_have_count(1)
    last = page.get_by_role("region", name="Beside the usual").locator("th").last
    last.evaluate("cell => window.scrollBy(0, cell.getBoundingClientRect().top - 100)")
    expect(last).to_be_in_viewport(ratio=1)


def luminance(colour):
    channels = (int(value) / 255 for value in re.findall(r"\d+", colour)[:3])
    linear = [value / 12.92 if value <= 0.04045 else ((value + 0.055) / 1.055) ** 2.4 for value in channels]
    return 0.2126 * linear[0] + 0.7152 * linear[1] + 0.0722 * linear[2]


def test_the_theme_follows_the_system_and_the_button_and_stays_readable(browser, page, site, full, expect):
    def shade(selector, name):
        return luminance(page.locator(selector).first.evaluate(f"node => getComputedStyle(node).{name}"))

    # Firefox cannot be told to pretend that the system is dark.
    is_dark = browser.browser_type.name == "chromium"
    if is_dark:
        page.emulate_media(color_scheme="dark")
    page.goto(site.url)
    expect(page.locator("tbody")).to_be_visible()
    for expected in (is_dark, not is_dark):
        paper = shade("body", "backgroundColor")
        assert (paper < 0.5) == expected
        for selector in ("h1", ".soft", "tbody a", "th"):
            darker, lighter = sorted((paper, shade(selector, "color")))
            assert (lighter + 0.05) / (darker + 0.05) >= 4.5
        page.get_by_role("button", name="theme").click()


def test_no_view_is_wider_than_a_phone(page, site, full, expect):
    page.set_viewport_size({"width": 380, "height": 800})
    views = {
        "spend": "Spend",
        "sessions": "Sessions",
        "session?id=live": "Fix it",
        "search?q=compute": "Search",
        "audit": "Before",
    }
    for view, title in views.items():
        page.goto(f"{site.url}#{view}")
        expect(page.get_by_role("heading", level=1)).to_contain_text(title)
        assert page.evaluate("document.documentElement.scrollWidth") <= 380, view


def test_empty_views_and_errors_say_what_is_wrong(page, site, expect):
    page.goto(site.url)
    expect(page.get_by_role("region", name="No sessions yet")).to_contain_text("elbowroom install")
    page.keyboard.press("2")
    expect(page.get_by_text("No requests here")).to_be_visible()
    page.goto(f"{site.url}#conversation?key=store:gone")
    expect(page.get_by_role("alert")).to_contain_text("no session 'gone'")
