"""Checks that the HTML report agrees with the command line, in chosen views and in seeded random ones."""

import functools
import json
import random
import re
import sys
import traceback
from pathlib import Path
from urllib.parse import urlencode

import html_browser
from html_browser import browser, click, find, memprof, texts, visit
from selenium.webdriver import ActionChains
from selenium.webdriver.common.keys import Keys
from selenium.webdriver.support.ui import Select

report = functools.cache(html_browser.report)
RANDOM_VIEWS = 15 if sys.argv[1:] else 60  # Fewer in Firefox, which is slower to drive.


def heap_of(name: str) -> dict:
    return json.loads(re.search(r'type="application/json">(.*)</script>', Path(f"{name}.html").read_text())[1])["heaps"][0]


def in_words(metric: str, amount: int) -> str:
    if metric in ("allocations", "temporary"):
        return f"{amount:,}"
    units = ["B", "KiB", "MiB", "GiB", "TiB"]
    while amount >= 1023.5:
        amount, units = amount / 1024, units[1:]
    return f"{amount:.{0 if units[0] == 'B' or amount >= 99.95 else 1 if amount >= 9.995 else 2}f} {units[0]}"


def change_in_words(change: int) -> str:
    return ("+" if change > 0 else "−" if change else "") + in_words("leaked", abs(change))


def go(**state: object) -> None:
    browser.execute_script("history.replaceState(null, '', arguments[0]); dispatchEvent(new Event('popstate'))", "#" + urlencode(state))


def table() -> dict[str, str]:
    """The sites in the table's window, with their figures in the chosen metric unless those are 0."""
    rows = zip(texts("#sites td:first-child"), texts("#sites td:not(.minor):not(:first-child)"))
    return {name.strip(): figure for name, figure in rows if figure not in ("0", "0 B")}


def label(site: dict) -> str:
    return f"{site['function']} {Path(site['file']).name}:{site['line']}" if site["file"] else site["function"]


def assert_same_sites(expected: dict[str, str], context: object) -> None:
    shown = table()
    assert len(shown) >= min(len(expected), 20), (context, shown, expected)
    for name, figure in shown.items():
        assert figure == expected.get(name, expected.get(name.split()[0])), (context, name, figure, expected)


def choose(selector: str, start: str) -> None:
    Select(find(selector)).select_by_index(next(place for place, text in enumerate(texts(f"{selector} option")) if text.startswith(start)))


def random_views() -> None:
    heap, chance = heap_of("depot"), random.Random(1)
    patterns = {"process": {each["number"]: each["pattern"] for each in heap["processes"]},
                "thread": dict(enumerate(heap["threads"])), "scope": dict(enumerate(heap["scopes"])),
                "type": {number: each["name"] for number, each in enumerate(heap["types"])}}
    assert all(patterns.values())
    compared = 0
    for _ in range(RANDOM_VIEWS):
        state = {name: chance.choice(sorted(choices)) for name, choices in patterns.items() if chance.random() < 0.3}
        flags = [f"--{name}={patterns[name][number]}" for name, number in state.items()]
        metric = chance.choice(["peak", "leaked", "allocations", "bytes", "temporary", "lost", "retained"])
        kind = chance.choice(["plain", "plain", "function", "zoom", "snapshots"])
        if kind == "function":
            state["through"] = chance.choice(["build", "build*", "work", "calloc", "strdup"])
            flags.append(f"--function={state['through']}")
        go(**state, metric=metric)
        if "process" in state and "scope" in state and not texts("#metric-peak"):
            assert "is left out" in find("#notes").text  # The process never began the scope.
            continue
        if kind == "snapshots" and find("#series-section").is_displayed():
            compared += check_snapshots(heap, chance, state, flags)
            continue
        expected = report("depot", *flags)
        for name, total in expected["totals"].items():
            if name in expected["rankings"]:
                assert texts(f"#metric-{name} b") == [in_words(name, total)], (flags, name, total, texts(f"#metric-{name} b"))
        frames = sorted({text.split(" · ")[0] for text in texts(".frame")} & {"work", "sort", "spread", "flood"})
        if kind == "zoom" and frames and metric != "retained":
            frame = chance.choice(frames)
            click(".frame", f"{frame} · ")
            expected = report("depot", *flags, f"--function={frame}")
        assert_same_sites({label(site): in_words(metric, site[metric]) for site in expected["rankings"][metric]}, (flags, metric, kind))
        compared += 1
    assert compared > RANDOM_VIEWS // 2


def check_snapshots(heap: dict, chance: random.Random, state: dict, flags: list[str]) -> bool:
    series = heap["series"][int(find("#series-choice").get_attribute("value"))]
    files = sorted(map(str, Path("depot").glob(f"*.{series['pid']}.snapshot*")))
    by_time = {report(file)["run"]["duration_ms"]: file for file in files}
    pair = sorted(chance.sample(range(len(series["times"])), 2))
    old, new = (by_time[series["times"][index]] for index in pair)
    if "scope" in state and heap["scopes"][state["scope"]] not in [scope["name"] for scope in report(old)["run"]["scopes"] or []]:
        return False  # The command line refuses a scope that has not begun.
    go(**state, **{"from": pair[0], "to": pair[1]})
    changes = json.loads(memprof("diff", "--json", "--top=0", "--skip-wrappers", "--by=leaked", old, new, *flags))
    assert texts("#metric-leaked b") == [change_in_words(changes["new"]["leaked"] - changes["old"]["leaked"])], (flags, old, new)
    assert_same_sites({label(site): change_in_words(site["new"] - site["old"])
                       for way in ("grew", "shrank") for site in changes[way]["leaked"]}, (flags, old, new))
    return True


def words_follow_the_selection() -> None:
    """The verdict, the summary and the RSS are those of the chosen process, thread or scope."""
    for control, name in ("#process", "worker"), ("#process", "depot-parent"), ("#thread", "picker"), ("#scope", "index"):
        go()
        choose(control, name)
        printed = [" ".join(memprof("report", "depot", *full, *find("#command").text.split()).split()) for full in ([], ["--full"])]
        assert texts("#verdict p") and texts("#summary dd")
        for line in texts("#verdict p"):
            assert " ".join(line.split()) in printed[0], (line, printed[0])
        for line in texts("#summary dd"):
            assert " ".join(line.split()) in printed[1], (line, printed[1])
        assert find("#resident-section").is_displayed() == (control == "#process")
        assert texts("#overview h3")[0].startswith("Resident at its highest") == (control == "#process")


def retained_leaves_out_what_libraries_keep() -> None:
    visit("example", "#metric=retained")
    total = in_words("retained", report("example")["totals"]["retained"])
    assert texts("#metric-retained b") == [total] and texts(".frame")[1].startswith("last_label")
    visit("depot")


def zoom_into_a_root() -> None:
    go(metric="retained")
    click(".frame", "north")
    assert sorted(table().values()) == ["137 KiB", "137 KiB"], table()
    assert len(texts("#details summary")) == 1 and "north" in find("#details").text.split("Of all its blocks")[0]
    go(metric="retained", filter="stack_up")
    assert [re.search("arrivals|north|south", path)[0] for path in texts("#details summary")] == ["arrivals", "north", "south"]


def chosen_site_is_marked() -> None:
    go(metric="allocations")
    for name in [name for name in texts("#sites td:first-child")[:8]]:
        click("#sites td", name)
        marked = browser.execute_script("return [...document.querySelectorAll('.frame.chosen')].map(frame => frame.title)")
        assert marked or texts(".frame.above-chosen"), name
        assert all(title.startswith(name.split()[0]) for title in marked), (name, marked)


def exact_function() -> None:
    go(metric="bytes")
    find("#search").send_keys("build")
    find("#exact").click()
    assert texts("#metric-bytes b") == [in_words("bytes", report("depot", "--function=build")["totals"]["bytes"])]
    assert "--function build" in find("#verdict").text
    go(metric="allocations")
    find("#search").send_keys("pthread_create", Keys.ENTER)
    assert find("#libraries").is_selected() and texts(".frame.match")


def growth() -> None:
    """The fastest site is first, and opens the series of its own process or pool."""
    go()
    fastest = max(report("depot", "--by=growth")["rankings"]["growth"], key=lambda site: site["bytes_per_hour"])
    entry = f"+{in_words('leaked', fastest['bytes_per_hour'])}/h"
    assert texts("#overview .entry")[0].startswith(entry)
    assert len(texts("#series-choice option")) == 2
    click("#overview .entry", entry)
    assert find("#details h2").text == fastest["function"]
    assert table()[label(fastest)] == change_in_words(fastest["series"][-1]["live"] - fastest["series"][0]["live"])
    assert texts("#overview h3")[0].startswith("Resident: ")
    go(heap=1)
    assert "Growing" in texts("#overview h3") and find("#series-section").is_displayed()


def later_pair() -> None:
    go(**{"from": 0, "to": 1})
    Select(find("#from")).select_by_index(3)
    Select(find("#to")).select_by_index(4)
    assert [find(each).get_attribute("value") for each in ("#from", "#to")] == ["3", "4"]


def site_with_many_stacks() -> None:
    """Its band is exact at the peak, and marked as a bound elsewhere. The keyboard reaches every band."""
    go()
    choose("#process", "worker")
    readings = browser.execute_script("""
        const chart = document.querySelector('#timeline'), press = key => chart.dispatchEvent(new KeyboardEvent('keydown', {key}));
        const read = key => (press(key), document.querySelector('#timeline-status').textContent);
        for (let step = 0; step < 500; step++) press('ArrowLeft');
        return [...Array.from({length: 500}, () => read('ArrowRight')), read('ArrowUp')];""")
    figures = {match[1] for match in map(re.compile(r"descend \S+ (.*?B)").search, readings) if match}
    assert "30.5 MiB" in figures and "3.66 MiB" not in figures, figures  # That is what 24 stacks hold.
    assert "descend" not in readings[-1]
    find("#resident").send_keys(*[Keys.RIGHT] * 3)
    assert find("#resident-status").text.count("B, ") > 2


def fork_is_a_step() -> None:
    points = report("depot")["run"]["joint"]["timeline"]
    rise = next(place for place, point in enumerate(points) if point["heap"] > 1_100_000)
    assert points[rise - 1]["time_ms"] >= 490, points[:rise + 1]  # The parent sleeps for 500 ms first.
    moments = heap_of("depot")["parts"]["-1,-1,-1,-1"]["timeline"]["moments"]
    assert not any(moment["shares"][0][1] for moment in moments if moment["time"] < 490)


def site_outside_the_view() -> None:
    go(filter="flood")
    click("#sites td", "flood")
    site = re.search(r"site=(\d+)", browser.current_url)[1]
    go(site=site, thread=heap_of("depot")["threads"].index("picker"))
    assert find("#details h2").text == "flood" and "nothing in the current view: --thread picker" in find("#details").text


def many_small_losses() -> None:
    go()
    expected = report("depot")
    assert any(text.startswith(f"Lost: {in_words('lost', expected['totals']['lost'])}") for text in texts("#overview h3"))
    go(metric="lost")
    assert next(iter(table())) == label(expected["rankings"]["lost"][0]) and next(iter(table())).startswith("drop")


def page_keeps_still() -> None:
    go()
    browser.execute_script("document.querySelector('#flame').scrollIntoView({block: 'center'})")
    before = browser.execute_script("return scrollY")
    ActionChains(browser).click(find("#metric-allocations")).perform()
    assert before and browser.execute_script("return scrollY") == before
    browser.execute_script("document.querySelector('#details').style.height = '60px'; document.querySelector('#details').scrollTop = 50")
    click("#sites td", "stack_up")
    assert browser.execute_script("return document.querySelector('#details').scrollTop") == 0
    browser.execute_script("document.querySelector('#details').style.height = ''")
    find("#threads button").send_keys(Keys.ENTER)
    assert browser.execute_script("return document.activeElement.closest('#threads') !== null")
    assert browser.execute_script("return document.body.scrollWidth <= innerWidth")
    assert "Leaked" not in find("body").text


def comparison() -> None:
    visit("compared")
    printed = re.search(r"Resident at the highest +(\S+ \S+) +(\S+ \S+)", memprof("diff", "depot", "example"))
    assert texts("#overview h3")[0].endswith(f"({printed[1]} to {printed[2]})")
    assert sorted(texts("#processes td:last-child")) == ["gone", "gone", "new"]


failures = 0
try:
    visit("depot")
    for check in (retained_leaves_out_what_libraries_keep, zoom_into_a_root, words_follow_the_selection, chosen_site_is_marked,
                  exact_function, growth, later_pair, site_with_many_stacks, fork_is_a_step, site_outside_the_view,
                  many_small_losses, page_keeps_still, random_views, comparison):
        try:
            check()
        except Exception:
            traceback.print_exc(limit=3)
            failures += 1
finally:
    browser.quit()
sys.exit(failures)
