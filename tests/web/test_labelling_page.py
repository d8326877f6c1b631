"""The labelling page, in Chromium, and the server behind it."""

import shutil
import signal
import socket
import subprocess
import sys
import threading
from contextlib import contextmanager
from pathlib import Path

import pandas as pd
import pytest
import uvicorn
from fastapi.testclient import TestClient
from playwright.sync_api import expect, sync_playwright

from sktext import Labeller, load_corpus, load_exported
from sktext.cli import main
from sktext.web.labelling import listen, make_app
from tests.support import make_corpus, read_workbook

TEXTS, LABELS = make_corpus(150)
LABELS = LABELS.tolist()
CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
MARKUP = '<img src="x" onerror="console.error(1)"><b>=1+1</b>'
PATIENCE_MS = 60_000
pytestmark = pytest.mark.slow
expect.set_options(timeout=PATIENCE_MS)


@pytest.fixture(autouse=True)
def _folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pd.DataFrame({"text": TEXTS, "agent": "li lei"}).to_csv("a.csv", index=False)


@pytest.fixture(scope="module")
def browser():
    if not CHROMIUM:
        pytest.skip("needs Chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=["--disable-gpu"])


@pytest.fixture
def visit(browser):
    """Open a link. In the end, no page may have had an error or asked any other address."""
    contexts, faults = [], []

    def open_page(link, **settings):
        contexts.append(browser.new_context(**{"locale": "en-GB"} | settings))
        page, own = contexts[-1].new_page(), link.partition("#")[0]
        page.set_default_timeout(PATIENCE_MS)
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda m: "Failed to load" in m.text or faults.append(m.text))
        page.on("request", lambda r: r.url.startswith((own, "blob:")) or faults.append(r.url))
        page.goto(link)
        return page

    yield open_page
    for context in contexts:
        context.close()
    assert faults == []


@contextmanager
def serving(data="a.csv", started=False):
    with Labeller(data, "a.sktext", background=True) as labeller, listen(0) as listener:
        for row in range(3 * started):
            labeller.label([row], LABELS[row], add=True)
        server = uvicorn.Server(uvicorn.Config(make_app(labeller, "token"), log_config=None))
        thread = threading.Thread(target=server.run, args=[[listener]])
        link = f"http://127.0.0.1:{listener.getsockname()[1]}/token/"
        thread.start()
        try:
            yield labeller, link
        finally:
            server.should_exit = True
            thread.join()


def shown(page):
    return int(page.locator("article[data-row]").get_attribute("data-row"))


def press(page, key):
    """Press a key that moves on from the row, and return that row."""
    row = shown(page)
    page.keyboard.press(key)
    expect(page.locator("article[data-row]")).not_to_have_attribute("data-row", str(row))
    return row


def wait_until(page, condition):
    for _ in range(PATIENCE_MS // 50):
        if condition():
            return
        page.wait_for_timeout(50)
    pytest.fail("It never came about.")


def hold(page, method, times=1):
    """Return a list that gets this method's next calls, each held back from the server."""
    held = []
    # Playwright's own `times` would let the held ones go as it ran out.
    page.route(f"**/api/{method}", lambda r: held.append(r) if len(held) < times else r.continue_())
    return held


def saved(row):
    return load_corpus("a.sktext", partly_labelled=True)["label"][row]


def go(page, name, role="link"):
    """By keyboard."""
    page.get_by_role(role, name=name, exact=True).first.press("Enter")


def test_a_whole_job_by_keyboard(visit):
    with serving() as (labeller, link):
        page = visit(link)
        go(page, "Make a class", "button")
        first = page.locator("dialog .words").first.inner_text()
        name = LABELS[TEXTS.index(first)]
        page.keyboard.type(name)
        for key in ["Enter", *"23456789", "Enter"]:
            page.keyboard.press(key)
        expect(page.locator(".classes li")).to_contain_text([f"{name}1 label"])
        expect(page.locator(".group button").first).to_be_focused()

        go(page, "Label rows")
        known = [name]
        for _ in range(48):
            if (name := LABELS[shown(page)]) in known:
                row = press(page, str(known.index(name) + 1))
            else:
                known.append(name)
                page.keyboard.type(name)
                row = press(page, "Enter")
            assert saved(row) == name
        wait_until(page, lambda: not labeller.status()["model"]["is_busy"])
        press(page, "ArrowRight")
        while page.locator(".badge").count():
            press(page, "ArrowRight")
        expect(page.locator(".text mark").first).to_be_visible()
        expect(page.locator(".columns")).to_have_text("agentli lei")
        assert saved(row := press(page, "Enter")) == LABELS[row]
        assert saved(row := press(page, "0")) == "None of these"
        press(page, "ArrowLeft")
        assert shown(page) == row and saved(row) is None
        assert press(page, "ArrowRight") == labeller.find_rows(skipped=True)["rows"][-1]["row"]

        go(page, "Confirm")
        left_out = page.locator(".words").nth(1).inner_text()
        for key in ("2", "Enter"):
            page.keyboard.press(key)
        expect(page.locator("#toast")).to_contain_text(f"Labelled 8 rows as “{known[0]}”")
        assert saved(TEXTS.index(left_out)) is None
        expect(page.locator(".rows input").nth(1)).to_be_checked()

        wrong = labeller.find_rows(like="food")["rows"][0]["row"]
        labeller.label([wrong], "sport")
        wait_until(page, lambda: labeller.find_rows(suspect=True)["rows"])
        go(page, "Review")
        go(page, "Change to “food”", "button")
        expect(page.get_by_text("No label looks wrong")).to_be_visible()
        assert saved(wrong) == "food"

        go(page, "Progress")
        expect(page.locator(".big")).to_have_text("100%")
        expect(page.locator(".chart circle").nth(2)).to_be_visible()

        go(page, "Export")
        with page.expect_download() as download:
            go(page, "Download for Excel", "button")
        download.value.save_as(download.value.suggested_filename)
        rows = read_workbook("a-labelled.xlsx")
        assert [(row["text"], row["label"]) for row in rows] == [*zip(TEXTS, LABELS, strict=True)]
        assert {row["labelled_by"] for row in rows} == {"person", "model"}
        with page.expect_download() as download:
            go(page, "Download the chart", "button")
        assert ">money</text>" in Path(download.value.path()).read_text(encoding="utf-8")

        before = set(Path().iterdir())
        go(page, "Train the model", "button")
        expect(page.get_by_text("Step 1 of 3")).to_be_visible()
        go(page, "Cancel", "button")
        expect(page.get_by_text("Training was cancelled")).to_be_visible()
        assert set(Path().iterdir()) == before
        labeller.train(time_limit=2)
        expect(page.locator(".outcome")).to_contain_text("test rows right", timeout=300_000)
    assert (load_exported("a-model/export").predict(TEXTS) == LABELS).mean() > 0.95
    assert main(["evaluate", "a-model/model.joblib", "a.sktext", "--sheet", "test"]) == 0


def test_classes_are_renamed_split_merged_and_deleted(visit):
    with serving(started=True) as (labeller, link):
        labeller.label([3], "food")
        page = visit(link)
        names = page.locator(".classes .name")

        def type_in(text):
            expect(page.locator("dialog")).to_be_visible()
            page.locator("dialog input").first.fill(text)
            page.keyboard.press("Enter")

        go(page, "Edit", "button")
        type_in("sport")
        expect(page.locator("dialog")).to_contain_text("Another class has this name")
        type_in("meals")
        expect(names).to_have_text(["meals", "money", "sport"])
        go(page, "Rows / split")
        page.get_by_role("searchbox").fill(TEXTS[3])
        expect(page.locator(".rows li")).to_have_count(1)
        for key in (" ", "Enter"):
            page.locator(".rows input").press(key)
        type_in("rice")
        expect(page.locator("#toast")).to_contain_text("“rice”")
        assert (saved(0), saved(3)) == ("meals", "rice")
        page.get_by_role("combobox").select_option("all")
        expect(page.locator(".rows .chip")).to_have_text(["rice"])
        go(page, "Open", "button")
        expect(page.locator("article .chip")).to_have_text(["rice"])
        go(page, "Classes")
        go(page, "Merge", "button")
        type_in("ri")
        expect(names).to_have_text(["money", "sport", "rice"])
        go(page, "Delete", "button")
        page.locator("dialog .primary").press("Enter")
        expect(names).to_have_text(["sport", "rice"])
        page.keyboard.press("Control+z")
        expect(names).to_have_text(["money", "sport", "rice"])
        assert (saved(0), saved(1)) == ("rice", "money")


def test_in_chinese_in_a_narrow_dark_window_with_an_input_method(visit):
    table = pd.DataFrame({"title": MARKUP, "text": [MARKUP + t for t in TEXTS], MARKUP: MARKUP})
    with serving(table, started=True) as (labeller, link):
        labeller.edit_class("food", MARKUP, MARKUP)
        settings = {"color_scheme": "dark", "viewport": {"width": 360, "height": 700}}
        page = visit(f"{link}#label", locale="zh-CN", **settings)
        row, step = shown(page), labeller.status()["step"]
        expect(page.locator(".text")).to_have_text(MARKUP + TEXTS[row])
        keys = page.context.new_cdp_session(page)
        for key in ("1", "0", "Enter", "ArrowRight", "ArrowLeft"):
            down = {"type": "rawKeyDown", "key": key, "windowsVirtualKeyCode": 229}
            keys.send("Input.dispatchKeyEvent", down)
        keys.send(
            "Input.imeSetComposition", {"text": "tui", "selectionStart": 3, "selectionEnd": 3}
        )
        keys.send("Input.dispatchKeyEvent", {"type": "rawKeyDown", "key": "Enter"})
        keys.send("Input.insertText", {"text": "退款"})
        expect(page.get_by_role("option")).to_contain_text(["新建类别“退款”"])
        assert labeller.status()["step"] == step
        page.keyboard.press("Shift+Enter")
        page.keyboard.press("Shift+Digit2")
        assert sorted(saved(press(page, "Enter"))) == ["money", "退款"]

        for name, sign in [("类别", ".group"), ("批量确认", ".rows"),
                           ("复查", ".review-view :is(.rows, .empty)"), ("进展", ".big"),
                           ("导出", ".chart"), ("标注", ".text")]:  # fmt: skip
            go(page, name)
            expect(page.locator(sign).first).to_be_visible()
            assert page.evaluate("document.documentElement.scrollWidth <= innerWidth"), name
            assert page.locator("main img, main b").count() == 0
        expect(page.locator("html")).to_have_css("background-color", "rgb(20, 25, 24)")


def test_two_tabs_undo_only_their_own_work(visit):
    with serving(started=True) as (_, link):
        first, second = visit(f"{link}#label"), visit(f"{link}#label")
        assert shown(first) != shown(second)
        rows = press(first, "1"), press(second, "2")
        first.reload()
        press(first, "ArrowLeft")
        first.keyboard.press("ArrowLeft")
        expect(first.locator("#toast")).to_contain_text("nothing to undo")
        assert list(map(saved, rows)) == [None, "money"]


@pytest.mark.skipif(sys.platform != "linux", reason="limits another process")
def test_the_command_says_when_the_disk_is_full_and_when_it_has_stopped(visit):
    import resource

    command = [sys.executable, "-m", "sktext", "label", "a.csv", "--no-browser"]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as run:
        try:
            page = visit(run.stdout.readline().strip() + "#label")
            row, usual = shown(page), resource.getrlimit(resource.RLIMIT_FSIZE)
            resource.prlimit(run.pid, resource.RLIMIT_FSIZE, (100, usual[1]))
            page.keyboard.type("food\n")
            expect(page.locator("#alert")).to_contain_text("Not saved: the disk is full")
            assert shown(page) == row and saved(row) is None
            resource.prlimit(run.pid, resource.RLIMIT_FSIZE, usual)
            assert saved(press(page, "Enter")) == "food"
            expect(page.locator("#alert")).to_be_hidden()
            run.send_signal(signal.SIGINT)
            assert "Traceback" not in run.communicate(timeout=60)[1]
            expect(page.locator("#alert")).to_contain_text("sktext has stopped")
        finally:
            run.kill()


def test_only_the_link_opens_it():
    with Labeller("a.csv") as labeller:
        client = TestClient(make_app(labeller, "token"), "http://127.0.0.1:8000")
        call = {"author": "tab", "parameters": {"name": "food"}}
        for path, headers in [
            ("/api/add_class", {}),
            ("/toke/api/add_class", {}),
            ("/token/api/add_class", {"Host": "example.com:8000"}),
            ("/token/api/add_class", {"Origin": "http://127.0.0.1:8001"}),
            ("/token/api/add_class", {"Origin": "null"}),
        ]:
            assert client.post(path, json=call, headers=headers).status_code == 403
        assert {client.get(p).status_code for p in ("/", "/files/labelled.csv")} == {403}
        assert client.get("/token/..%2Flabelling.py").status_code == 404
        assert client.post("/token/api/close", json=call).status_code == 404
        assert client.post("/token/api/label", json=call).status_code == 400
        assert labeller.status()["classes"] == []
        assert client.post("/token/api/add_class", json=call).json()["status"]["classes"]
        assert "default-src 'self'" in client.get("/token/").headers["Content-Security-Policy"]


def test_the_port_and_the_demo(monkeypatch, capsys):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = str(taken.getsockname()[1])
        assert main(["label", "a.csv", "--port", port]) == 1
    assert "leave out --port" in capsys.readouterr().err and not Path("a.sktext").exists()
    addresses, opened = [], threading.Event()
    monkeypatch.setattr(uvicorn.Server, "run", lambda _, of: addresses.append(of[0].getsockname()))
    monkeypatch.setattr("webbrowser.open", lambda _: opened.set())
    assert main(["demo", "--label", "--rows", "100", "--port", port]) == 0
    assert addresses == [("127.0.0.1", int(port))] and opened.wait(60)
    assert len(load_corpus("sktext-demo.sktext", partly_labelled=True)) == 100


def test_undo_says_which_class_it_changed(visit):
    with serving(started=True) as (_, link):
        page, name = visit(link), LABELS[0]
        toast = page.locator("#toast")
        go(page, "Edit", "button")
        page.locator("dialog [name=name]").fill("other")
        page.keyboard.press("Enter")
        expect(page.locator(".classes li").first).to_contain_text("other")
        expect(page.locator("dialog")).to_have_count(0)
        page.keyboard.press("Control+z")
        expect(toast).to_have_text(f"Undone: “other” is “{name}” again.")

        expect(page.locator(".classes li").first).to_contain_text(name)
        go(page, "Delete", "button")
        page.locator("dialog").get_by_role("button", name="Delete").click()
        expect(page.locator(".classes")).not_to_contain_text(name)
        expect(page.locator("dialog")).to_have_count(0)
        page.keyboard.press("Control+z")
        expect(toast).to_have_text(f"Undone: “{name}” is back.")

        go(page, "Make a class", "button")
        expect(page.locator("dialog")).to_contain_text("Nothing is saved until you confirm")


def test_a_late_answer_does_not_bring_back_what_was_undone(visit):
    with serving(started=True) as (_, link):
        page, held = visit(link), []
        go(page, "Delete", "button")
        page.locator("dialog").get_by_role("button", name="Delete").click()
        expect(page.locator("dialog")).to_have_count(0)
        expect(page.locator(".classes")).not_to_contain_text(LABELS[0])
        page.route("**/api/status", lambda route: held.append((route, route.fetch())))
        wait_until(page, lambda: held)
        page.keyboard.press("Control+z")
        expect(page.locator("#toast")).to_contain_text("is back")
        with page.expect_request("**/api/status"):
            held[0][0].fulfill(response=held[0][1])
        names = "async () => (await import('./server.js')).status.classes.map((c) => c.name)"
        assert LABELS[0] in page.evaluate(names)
        page.unroute_all(behavior="ignoreErrors")


def test_an_undo_shows_though_a_later_call_was_answered_first(visit):
    with serving(started=True) as (_, link):
        page = visit(link)
        names = page.locator(".classes .name")
        go(page, "Delete", "button")
        page.locator("dialog .primary").press("Enter")
        expect(names).to_have_text(LABELS[1:3])
        expect(page.locator("dialog")).to_have_count(0)
        held = hold(page, "undo")
        page.keyboard.press("Control+z")
        wait_until(page, lambda: held)
        # The second poll is sent only once the first has its answer.
        for _ in range(2):
            page.wait_for_event("request", lambda request: request.url.endswith("/status"))
        held[0].continue_()
        expect(names).to_have_text(LABELS[:3])


def test_the_rows_of_one_class_are_never_offered_under_another(visit):
    with serving(started=True) as (_, link):
        page = visit(f"{link}#batch/{LABELS[0]}")
        expect(page.locator(".rows li")).to_have_count(9)
        held = hold(page, "find_rows")
        go(page, "Choose another class", "button")
        page.locator("dialog input").fill(LABELS[1])
        page.keyboard.press("Enter")
        expect(page.locator("h2 strong")).to_have_text(LABELS[1])
        assert page.locator(".rows li").count() == 0
        wait_until(page, lambda: held)
        held[0].continue_()
        expect(page.locator(".rows li")).to_have_count(9)


def test_late_rows_leave_the_keyboard_where_it_went(visit):
    with serving(started=True) as (_, link):
        page = visit(link)
        expect(page.locator(".group").first).to_be_visible()
        held, review = hold(page, "find_rows"), page.get_by_role("link", name="Review")
        go(page, "Confirm")
        wait_until(page, lambda: held)
        review.focus()
        held[0].continue_()
        expect(page.locator(".rows li")).to_have_count(9)
        expect(review).to_be_focused()


def test_an_empty_screenful_fills_once_the_model_knows_the_class(visit):
    with serving(started=True) as (labeller, link):
        labeller.add_class("other")
        page = visit(f"{link}#batch/other")
        expect(page.locator(".empty")).to_be_visible()
        labeller.merge_classes(LABELS[0], "other")
        expect(page.locator(".rows li").first).to_be_visible()


def test_a_slow_score_is_drawn_though_another_has_been_asked_for(visit):
    with serving(started=True) as (labeller, link):
        page = visit(link)
        held = hold(page, "score", times=2)
        go(page, "Progress")
        wait_until(page, lambda: held)
        labeller.label([3], LABELS[3])
        wait_until(page, lambda: len(held) > 1)
        held[0].continue_()
        expect(page.locator(".big")).to_be_visible()
        held[1].continue_()


def test_the_review_menu_follows_a_split(visit):
    with serving(started=True) as (_, link):
        page, name = visit(f"{link}#review/class%2F{LABELS[0]}"), LABELS[0]
        page.locator(".rows input").first.check()
        page.keyboard.press("Enter")
        page.locator("dialog input").fill("part")
        page.keyboard.press("Enter")
        menu = page.get_by_role("combobox", name="Classes")
        expect(menu).to_contain_text("part (1)")
        expect(menu.locator("option:checked")).to_have_text(f"{name} (0)")


def test_a_row_opens_with_the_label_that_it_has_now(visit):
    with serving(started=True) as (labeller, link):
        page = visit(f"{link}#review/class%2F{LABELS[0]}")
        expect(page.locator(".rows .chip")).to_have_text([LABELS[0]])
        labeller.label([0], LABELS[1])
        go(page, "Open", "button")
        expect(page.locator("article .chip")).to_have_text([LABELS[1]])
        assert saved(press(page, "3")) == LABELS[2]
