"""Checks that the HTML report agrees with the command line, in chosen views and in seeded random ones."""

import json
import random
import re
import sys
import traceback

from html_browser import browser, click, find, memprof, texts, visit
from html_figures import (change_in_words, check_random_view, check_sites, check_totals, figure_of, go,
                          heap_of, in_words, label, page, ranking, report)
from selenium.webdriver import ActionChains
from selenium.webdriver.common.keys import Keys
from selenium.webdriver.support.ui import Select

IS_FIREFOX = bool(sys.argv[1:])
RANDOM_VIEWS = 12 if IS_FIREFOX else 40


def table() -> dict[str, str]:
    """The sites in the table's window, with their figures in the chosen metric unless those are 0."""
    shown = page()
    figures = {site: cells[shown["titles"][shown["metric"]]] for site, cells in shown["sites"]}
    return {site: figure for site, figure in figures.items() if figure not in ("0", "0 B")}


def choose(selector: str, start: str) -> None:
    Select(find(selector)).select_by_index(
        next(place for place, text in enumerate(texts(f"{selector} option")) if text.startswith(start)))


def is_on_screen(selector: str) -> bool:
    return browser.execute_script(
        """const {top, bottom} = document.querySelector(arguments[0]).getBoundingClientRect();
        return top >= document.querySelector('header').offsetHeight - 1 && bottom <= innerHeight + 1""",
        selector)


def read_chart(chart: str, *keys: str) -> list[str]:
    """What the chart says at each of its times, and then after each of the keys."""
    return browser.execute_script("""
        const [chart, keys] = arguments;
        const read = key => (document.querySelector(chart).dispatchEvent(new KeyboardEvent('keydown', {key})),
                             document.querySelector(`${chart}-status`).textContent);
        for (let step = 0; step < 300; step++) read('ArrowLeft');
        return [...Array(300).fill('ArrowRight'), ...keys].map(read);""", chart, keys)


def cut_off() -> list[str]:
    """The texts that their boxes cut off. A name in the table of sites may be, since the details have it."""
    return browser.execute_script("""return [...document.querySelectorAll(
        'html, #subject, #verdict, .entry, .place, .legend, .readout, #details, #scroller, ' +
        '.breakdown, th, #findings, #layout')]
        .filter(each => each.clientWidth && each.scrollWidth > each.clientWidth + 1)
        .map(each => each.id || each.textContent.slice(0, 80))""")


def random_views() -> None:
    chance = random.Random(2 if IS_FIREFOX else 1)
    with_sites = sum(check_random_view(random.Random(chance.random())) for _ in range(RANDOM_VIEWS))
    assert with_sites > RANDOM_VIEWS // 2


def check_words(name: str) -> None:
    """The verdict, the summary and the notes are those of a report with the flags that the page shows."""
    flags = find("#command").text.split()
    assert texts("#verdict p") == report(name, *flags)["verdict"]
    printed = " ".join(memprof("report", name, "--full", *flags).split())
    assert texts("#summary dd")
    for line in texts("#summary dd, #other-notes li"):
        assert " ".join(line.split()) in printed, (line, printed)


def words_follow_the_selection() -> None:
    for control, name in ("#process", "worker"), ("#process",
                                                  "depot-parent"), ("#thread", "picker"), ("#scope", "index"):
        go()
        choose(control, name)
        check_words("depot")
        assert find("#resident-section").is_displayed() == (control == "#process")
        assert texts("#overview h3")[0].startswith("Resident at its highest") == (control == "#process")


def scopes() -> None:
    """A scope has its own peak, which is not what it held at the heap's."""
    peaks = {scope: cells["Held at the peak"] for scope, cells in go()["scope"]}
    assert peaks == {
        scope["scope"]: in_words("peak", scope["peak"])
        for scope in report("depot", "--group=scope")["rankings"]["peak"] if scope["scope"] in peaks
    }
    click("#scopes button", "index")
    assert len(peaks) == 3 and page()["totals"]["peak"] == peaks["index"] == "1.51 MiB"


def zoom_into_a_root() -> None:
    go(metric="retained")
    click(".frame", "north")
    assert sorted(table().values()) == ["137 KiB", "137 KiB"], table()
    assert len(
        texts("#details summary")) == 1 and "north" in find("#details").text.split("Of all its blocks")[0]
    go(metric="retained", filter="stack_up")
    assert [re.search("arrivals|north|south", path)[0]
            for path in texts("#details summary")] == ["arrivals", "north", "south"]


def exact_function() -> None:
    go(metric="bytes")
    find("#search").send_keys("build")
    find("#exact").click()
    assert texts("#metric-bytes b") == [
        in_words("bytes",
                 report("depot", "--function=build")["totals"]["bytes"])
    ]
    assert "--function build" in find("#verdict").text
    go(metric="allocations")
    find("#search").send_keys("pthread_create", Keys.ENTER)
    assert find("#libraries").is_selected() and texts(".frame.match")


def growth() -> None:
    """The fastest site is first, and opens the series of its own process or pool."""
    go()
    fastest = max(
        report("depot", "--by=growth")["rankings"]["growth"], key=lambda site: site["bytes_per_hour"])
    entry = f"+{in_words('leaked', fastest['bytes_per_hour'])}/h"
    assert texts("#overview .entry")[0].startswith(entry)
    assert len(report("depot", "--by=growth")["rankings"]["growth"]) > 3 and fastest["function"] == "flood"
    assert len(texts("#series-choice option")) == 2
    click("#overview .entry", entry)
    assert find("#details h2").text == fastest["function"]
    assert table()[label(fastest)] == change_in_words(fastest["series"][-1]["live"] -
                                                      fastest["series"][0]["live"])
    assert texts("#overview h3")[0].startswith("Resident: ")
    go(heap=1)
    assert "Growing" in texts("#overview h3") and find("#series-section").is_displayed()


def later_pair() -> None:
    go(**{"from": 0, "to": 1})
    Select(find("#from")).select_by_index(3)
    Select(find("#to")).select_by_index(4)
    assert [find(each).get_attribute("value") for each in ("#from", "#to")] == ["3", "4"]


def site_with_many_stacks() -> None:
    """Its band is exact at the peak, and a close bound beside it. The keyboard reaches every band."""
    go()
    choose("#process", "worker")
    *readings, above = read_chart("#timeline", "ArrowUp")
    figures = {match[1] for match in map(re.compile(r"descend \S+ (.*B.*)").search, readings) if match}
    bounds = [re.fullmatch(r"≥([\d.]+) MiB \(30.5 MiB at the peak\)", each) for each in figures]
    assert "30.5 MiB" in figures and 25 < max(float(each[1]) for each in bounds if each) <= 30.5, figures
    assert "descend" not in above and "of which" in above
    assert read_chart("#resident")[-1].count("B, ") > 2


def band_opens_its_site() -> None:
    """Also from a zoom and a filter that exclude the site."""
    go()
    choose("#process", "worker")
    click(".frame", "spread")
    find("#filter").send_keys("descend")
    click("#timeline-legend button", "flood")
    assert find("#details h2").text == "flood" and is_on_screen(
        "#details h2") and page()["chosen"].startswith("flood")
    browser.execute_script("scrollTo(0, 0)")
    find("#timeline").send_keys(*[Keys.DOWN] * 8, Keys.ENTER)
    assert find("#details h2").text == "descend" and is_on_screen("#details h2")


def fork_is_a_step() -> None:
    points = report("depot")["run"]["joint"]["timeline"]
    rise = next(place for place, point in enumerate(points) if point["heap"] > 1_100_000)
    assert points[rise - 1]["time_ms"] >= 490, points[:rise + 1]  # The parent sleeps for 500 ms first.
    go()
    *_, lowest = read_chart("#timeline", *["ArrowDown"] * 8)
    early = [text for text in read_chart("#timeline") if re.match(r"at ([1-3]?\d?\d|4[0-8]\d) ms", text)]
    assert "of which worker" in lowest and early and all(") ~0 B" in text for text in early), early


def site_outside_the_view() -> None:
    go(filter="flood")
    click("#sites td", "flood")
    site = re.search(r"site=(\d+)", browser.current_url)[1]
    go(site=site, thread=heap_of("depot")["threads"].index("picker"))
    assert find("#details h2").text == "flood" and "nothing in the current view: --thread picker" in find(
        "#details").text


def many_small_losses() -> None:
    go()
    expected = report("depot")
    assert any(
        text.startswith(f"Lost: {in_words('lost', expected['totals']['lost'])}")
        for text in texts("#overview h3"))
    assert "8 Bdrop depot.c:46 (11.7 KiB with the blocks that it held)" in texts("#overview .entry")
    assert texts("#verdict p")[-1].endswith("11.7 KiB of it due to dropped blocks from drop (depot.c:46).")
    go(metric="lost")
    assert next(iter(table())) == label(expected["rankings"]["lost"][0]) and next(iter(
        table())).startswith("drop")


def page_keeps_still() -> None:
    go()
    browser.execute_script("document.querySelector('#flame').scrollIntoView({block: 'center'})")
    before = browser.execute_script("return scrollY")
    ActionChains(browser).click(find("#metric-allocations")).perform()
    assert before and browser.execute_script("return scrollY") == before
    browser.execute_script(
        "const area = document.querySelector('#details'); area.style.height = '60px'; area.scrollTop = 50")
    click("#sites td", "stack_up")
    assert browser.execute_script("return document.querySelector('#details').scrollTop") == 0
    browser.execute_script("document.querySelector('#details').style.height = ''")
    find("#threads button").send_keys(Keys.ENTER)
    assert browser.execute_script("return document.activeElement.closest('#threads') !== null")
    assert "Leaked" not in find("body").text


def nothing_is_cut_off() -> None:
    go(filter="too_long")
    assert not cut_off() and find("#details h2").text.endswith("_table_of_sites")
    assert browser.execute_script("""const [place, area] = ['#sites .place', '#scroller'].map(
        each => document.querySelector(each).getBoundingClientRect()); return place.bottom <= area.bottom""")


def retained_leaves_out_what_libraries_keep() -> None:
    shown = go(metric="retained")
    assert shown["totals"]["retained"] == "201 B" and shown["frames"][1] == "last_label: 201 B"
    check_totals(shown, report("example"))
    check_words("example")


def one_process_of_a_compiler() -> None:
    choose("#process", "as ")
    shown, expected = page(), report("compiler", "--process=as")
    check_totals(shown, expected)
    check_sites(shown, expected)
    assert shown["verdict"] == expected["verdict"]
    check_words("compiler")
    resident = re.match(r"as reached (?:at least )?(.*?B) resident", shown["verdict"][0])[1]
    assert shown["overview"][0][0].endswith(resident) and f"peak {shown['totals']['peak']}" in texts(
        "#timeline text")
    assert all(figure_of(ranking(expected, "bytes"), name) for name in texts("#timeline-legend button"))
    assert "linux-gnu" not in find("#sites").text  # The program's name is the link's, and not the file's.


def chosen_site_is_marked() -> None:
    """Each of the top 30 sites has outlines or pins, and only on frames of its own function."""
    go(metric="allocations")
    marked = browser.execute_script(
        """return [...document.querySelectorAll('#sites tbody tr')].slice(0, 30).map(row => {
        row.click();
        const marks = [...document.querySelectorAll('.frame.chosen, .pin')];
        return [row.querySelector('.name').textContent, marks.map(each => each.title)];
    })""")
    assert len(marked) == 30
    for name, titles in marked:
        assert titles and all(title.startswith(f"{name}: ") for title in titles), (name, titles)
    go(metric="allocations")
    browser.execute_script("document.querySelector('.pin').click()")
    assert texts(".frame.chosen") and find("#reset").is_enabled()


def waste_and_types() -> None:
    """A recording with an inspection has its waste, what is retained at the peak, types and layouts."""
    expected = report("waste")
    check_totals(go(), expected)
    check_words("waste")
    assert any(line.startswith("Wasted: ")
               for line in texts("#verdict p")) and "Inspected" in texts("#summary dt")
    printed = " ".join(memprof("report", "waste", "--full").split())
    findings = [text.split(": ", 1)[1] for text in texts("#findings li")]
    assert len(findings) >= 5 and "unused capacity" in findings[0] and all(text in printed
                                                                           for text in findings)
    click("#findings button", "add_item")
    assert findings[0] in find("#details").text and page()["details"]["Type"] == "int[]"
    assert "Inventory::items" in find("#details").text
    click("#types button", "Item")
    check_totals(page(), report("waste", "--type=Item"))
    assert texts("#layout") == [memprof("report", "waste", "--layout=Item")] and not cut_off()


def size_histogram() -> None:
    site = max(report("waste")["rankings"]["bytes"], key=lambda site: len(site["sizes"] or []))
    go()
    click("#sites td", label(site))
    assert len(site["sizes"]) > 5
    assert [text.split()[0]
            for text in texts(".sizes dd")] == [f"{each['allocations']:,}" for each in site["sizes"]]
    assert all(
        text.endswith(in_words("bytes", each["max_size"]))
        for text, each in zip(texts(".sizes dt"), site["sizes"]))


def idle_memory() -> None:
    shown = go(metric="idle")
    assert shown["titles"]["idle"] == "Idle for 600 s" and shown["totals"]["idle"] == "~3.00 MiB"
    assert ["Idle for 600 s: ~3.00 MiB", [["archive dormant.c:8", "~3.00 MiB"]]] in shown["overview"]
    assert shown["frames"][-1] == "archive: ~3.00 MiB" and any(
        line.startswith("Idle: ") for line in shown["verdict"])
    assert "(75.0% of its 4.00 MiB; standard error 2.93 KiB)" in find("#details").text
    assert read_chart("#series")[-1].endswith("; idle ~3.00 MiB")
    check_words("idle")
    assert any(text.startswith("heap ~") for text in texts("#overview .legend span"))
    assert go(through="nothing")["totals"]["leaked"] == "~0 B"


def comparison() -> None:
    printed = re.search(r"Resident at the highest +(\S+ \S+) +(\S+ \S+)", memprof("diff", "depot", "example"))
    assert texts("#overview h3")[0].endswith(f"({printed[1]} to {printed[2]})")
    changes = json.loads(
        memprof("diff", "--json", "--top=0", "--skip-wrappers", "--by=peak", "depot", "example"))
    assert page()["totals"]["peak"] == change_in_words(changes["new"]["peak"] - changes["old"]["peak"])
    assert len(sites := changes["grew"]["peak"] + changes["shrank"]["peak"]) > 4
    assert {
        label(site): change_in_words(site["new"] - site["old"])
        for site in sites
    }.items() <= table().items()
    assert sorted(texts("#processes td:last-child")) == ["gone", "gone", "new"]
    assert find("#subject").text.endswith("the-profile-of-the-last-release") and not cut_off()


CHECKS = {
    "depot": [
        zoom_into_a_root, words_follow_the_selection, scopes, exact_function, growth, later_pair,
        site_with_many_stacks, band_opens_its_site, fork_is_a_step, site_outside_the_view, many_small_losses,
        page_keeps_still, nothing_is_cut_off, random_views
    ],
    "example": [retained_leaves_out_what_libraries_keep],
    "compiler": [one_process_of_a_compiler, chosen_site_is_marked],
    "waste": [waste_and_types, size_histogram],
    "idle": [idle_memory],
    "compared": [comparison]
}

failures = 0
try:
    for report_name, checks in CHECKS.items():
        visit(report_name)
        for check in checks:
            try:
                check()
            except Exception:
                traceback.print_exc(limit=4, file=sys.stdout)
                failures += 1
    assert IS_FIREFOX or not browser.get_log("browser"), "the console is not empty"
finally:
    browser.quit()
sys.exit(failures)
