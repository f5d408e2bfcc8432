"""Uses the HTML reports in the working folder as a person would, in headless Chromium."""

import json
import re
import shlex
from pathlib import Path

from html_browser import browser, click, find, memprof, report, texts, visit
from selenium.webdriver import ActionChains
from selenium.webdriver.common.keys import Keys
from selenium.webdriver.support.ui import Select


def is_in_view(selector, area):
    return browser.execute_script(
        "const [inner, outer] = [...arguments].map("
        "each => document.querySelector(each).getBoundingClientRect());"
        "return inner.top >= outer.top - 1 && inner.bottom <= outer.bottom + 1", selector, area)


def view():
    values = [find(control).get_attribute("value") for control in ("#search", "#filter", "#direction")]
    return values, *map(texts, (".frame", "#sites td", "#details h2", "#metrics :checked + span"))


def planted():
    assert "never touched" in find("#findings").text
    assert "peak 4.17 MiB" in texts("#timeline text") and len(texts("#timeline polygon")) > 2
    assert "hold_peak · 3.81 MiB" in texts(".frame")
    find("#resident").send_keys(Keys.RIGHT)
    assert "MiB, of which heap" in find("#resident-status").text and "Resident" in texts("#summary dt")

    find("#metric-allocations").click()
    assert "churn · 5,000" in texts(".frame") and texts("#sites td")[0].startswith("churn")
    find("#search").send_keys("REGROW")
    assert find("#matches").text.startswith("50 (") and len(texts(".frame.match")) == 1
    find("#metric-bytes").click()
    click(".frame", "hold_peak")
    assert len(texts(".frame")) == 4 and find("#reset").is_enabled()
    find("#flame").send_keys(Keys.ESCAPE, Keys.DOWN, Keys.DOWN, Keys.RIGHT, Keys.ENTER)
    assert texts(".frame")[-1] == "churn · 493 KiB"
    find("#libraries").click()
    assert any(text.startswith("vector<>::resize") for text in texts(".frame"))
    find("#libraries").click()
    Select(find("#direction")).select_by_value("callees")
    assert texts(".frame")[1].startswith("Shelf<>::stock")

    find("#search").send_keys(Keys.CONTROL, "a", Keys.NULL, "main")
    places = set()
    for _ in range(6):
        places.add((browser.current_url, find(".frame.match.current").get_attribute("style")))
        find("#search").send_keys(Keys.ENTER)
    assert len(places) == 6 and find("#reset").is_enabled()
    find("#reset").click()

    click("th button", "Site")
    names = texts("#sites td:first-child")
    assert names[0].startswith("also_wrapped") and names[-1].startswith("wrapped")
    click("th button", "Never freed")
    assert texts("#details h3")[-1].startswith("Never freed") and texts(".frame")[1].startswith("leak")
    assert texts("#sites td")[:4] == ["leak planted.cc:34", "0 B", "140 B", "7"]
    find("#sites tbody tr").click()
    find("#scroller").send_keys(Keys.DOWN)
    assert find("#details h2").text != "leak"
    find("#filter").send_keys("corner")
    click("#sites tbody tr", "use_corner")
    assert len(texts("#sites tbody tr")) == 1 and "main planted.cc" in find("#details ol").text
    assert find(".heat :nth-child(3)").get_attribute("title") == "bytes 16–23: 100 accesses"

    light = find("body").value_of_css_property("background-color")
    browser.execute_cdp_cmd("Emulation.setEmulatedMedia",
                            {"features": [{"name": "prefers-color-scheme", "value": "dark"}]})
    assert find("body").value_of_css_property("background-color") != light
    assert browser.execute_script("return document.body.scrollWidth <= innerWidth")


def shared():
    """Each step can be gone back to, and opened from its address."""
    steps = [(browser.current_url, view())]
    for step in (lambda: find("#metric-bytes").click(), lambda: find("#search").send_keys("chu"),
                 lambda: Select(find("#direction")).select_by_value("callees"),
                 lambda: click("#sites tbody tr", "leak"), lambda: click(".frame", "Shelf"),
                 lambda: find("#filter").send_keys("sto")):
        step()
        assert view() != steps[-1][1]
        steps.append((browser.current_url, view()))
    assert len(texts("#sites tbody tr")) == 1 and "under Shelf" in find("#table-status").text
    for move, expected in (browser.back, steps[-2::-1]), (browser.forward, steps[1:]):
        for _, seen in expected:
            move()
            assert view() == seen
    for address, seen in steps:
        browser.get("about:blank")
        browser.get(address)
        assert view() == seen
    browser.get(steps[0][0] + "#heap=9&metric=x&zoom=1.x.99999&site=77777&thread=5&process=3&from=1&to=2")
    assert texts(".frame")[0].startswith("all")
    browser.set_window_size(500, 768)
    assert find("#sites td").size["width"] > 150
    browser.set_window_size(1280, 800)


def compared():
    assert find("#subject").text == "after against the baseline before"
    assert "hold_peak · +3.81 MiB" in texts(".frame") and texts("#sites td")[1] == "+3.81 MiB"
    find("#metric-allocations").click()
    assert "churn · −2,500" in texts(".frame") and texts("#sites td")[0].startswith("churn")
    assert "Allocations: shrank" in texts("#overview h3")
    find("#search").send_keys("churn")
    assert find("#matches").text.startswith("−2,500 (5,000 to 2,500)")


def many():
    assert "lightest" not in find("#notes").text
    find("#metric-allocations").click()
    assert texts(".frame")[0] == f"all · {report('many')['totals']['allocations']:,}"
    for name in {text.split(" · ")[0] for text in texts(".frame")[1:6]}:
        browser.execute_script("location.hash = 'metric=allocations&search=' + arguments[0]", name)
        expected = report("many", f"--function=*{name}*")["totals"]["allocations"]
        assert find("#matches").text.startswith(f"{expected:,} (")
    Select(find("#direction")).select_by_value("callees")
    find("#flame").send_keys(*[Keys.DOWN] * 19)
    assert is_in_view(".frame.current", "#flame") and not is_in_view(".frame", "#flame")
    find("#flame").send_keys(Keys.ESCAPE)
    assert is_in_view(".frame", "#flame")
    find("#search").send_keys(Keys.CONTROL, "a", Keys.NULL, "work")
    assert is_in_view(".frame.match.current", "#flame") and not is_in_view(".frame", "#flame")


def most():
    find("#metric-allocations").click()
    assert "lightest stacks are summed" in find("#notes").text and " · ≥" in texts(".frame")[1]
    assert texts(".frame")[0] == "all · " + find("#metric-allocations b").text
    assert "pruned" not in texts("#details summary")[0]


def family():
    assert "joint peak ~11.4 MiB" in texts("#timeline text") and find("#metric-leaked b").text == "21.5 KiB"
    reader, = (text for text in texts("#timeline-legend button") if re.match(r"family: reader", text))
    click("#timeline-legend button", reader)
    assert find("#metric-peak b").text == "7.63 MiB" and "family: reader" in find("#overview-title").text
    click("#processes button", "family: writer")
    assert texts(".frame")[-1] == "hold · 3.81 MiB"


def shop():
    headings = " ".join(texts("#overview h3"))
    assert re.match(
        r"Resident at its highest: .* Growing .*Resident in mappings: 4.00 MiB Held at the peak: .* "
        r"Lost: 1.46 KiB.* Retained: .* Pools", headings), headings
    assert browser.execute_script(
        "return document.querySelectorAll('#overview h3')[2].offsetTop < innerHeight")
    for metric in "peak", "lost", "mapped", "retained":
        find(f"#metric-{metric}").click()
        ranked = re.findall(r"^ *([\d.]+ \w+) +[\d.]+%  (\w+) at",
                            memprof("report", "shop.out", "--by", metric), re.M)
        shown = zip(texts("#sites td:not(.minor):not(:first-child)"), texts("#sites td:first-child"))
        assert [(figure, name.split()[0]) for figure, name in shown][:3][:len(ranked)] == ranked[:3], metric
    assert "cache holds" in find("#details").text and texts(".frame")[1].startswith("cache")

    find("#metric-peak").click()
    Select(find("#direction")).select_by_value("callees")
    assert {"same_name · 68.4 KiB", "same_name · 29.3 KiB"} < set(texts(".frame"))
    band = find("#timeline polygon[data-band='0']")
    browser.execute_script("scrollTo(0, 0)")
    ActionChains(browser).move_to_element(band).perform()
    assert re.search(r"of which fill_cache shop.c:\d+ 977 KiB", find("#timeline-status").text)
    click("#sites tbody tr", "serve")
    assert texts(".frame.chosen")[0].startswith("serve")
    browser.execute_script("scrollTo(0, 0)")
    ActionChains(browser).click(band).perform()
    assert find("#details h2").text == "fill_cache"

    click("#threads button", "clerk")
    assert find("#metric-allocations b").text == str(
        report("shop.out", "--thread=clerk")["totals"]["allocations"])
    Select(find("#thread")).select_by_index(0)
    Select(find("#from")).select_by_index(2)
    Select(find("#to")).select_by_index(9)
    snapshots = sorted(map(str, Path("shop.out").glob("*snapshot*")))
    expected = re.search(r"(\+[\d.]+ KiB) .* serve at",
                         memprof("diff", snapshots[2], snapshots[9], "--by=leaked"))[1]
    cells = texts("#sites td")
    serve = next(index for index, text in enumerate(cells) if text.startswith("serve"))
    assert cells[serve + 1] == expected, (cells, expected)
    assert find("#title").text == "Heap comparison"
    find("#whole").click()
    Select(find("#heap")).select_by_visible_text("pool shelves")
    assert find("#metric-peak b").text == "121 KiB"


def rounding():
    """A size that lies halfway between two printed values is rounded as on the command line."""
    find("#metric-bytes").click()
    printed = re.findall(r"^ *([\d.]+ KiB) +[\d.]+%  main at",
                         memprof("report", "rounding.out", "--by=bytes"), re.M)
    assert printed == ["128 KiB", "31.8 KiB", "31.2 KiB", "1.12 KiB"], printed
    shown = texts("#sites td:not(.minor):not(:first-child)")
    assert shown == printed, shown


def hostile():
    assert not texts("img") and "</script><img src=x onerror=alert(1)>" in find("#summary").text
    assert find("#details h2").text.startswith('a;b\\x0a"c"')


def awkward():
    """Long names and templates stay readable, and the proposed command gives the figures of the page."""
    assert find("#subject").text == "awkward out --thread awkward"
    click("#overview .entry", "4.88 KiBload")
    assert find("#command").text == "--scope load" and find("#metric-peak b").text == "4.88 KiB"
    assert texts("#scopes th")[-1] == "Lost" and texts("#scopes td")[-1] == "4.88 KiB"
    find("#everything").click()
    name, = (text for text in texts("#types button") if text.startswith("shop::Box<"))
    assert "…" in name and name.endswith("shop::Order>"), name
    click("#types button", name)
    find("#through").send_keys("mai", Keys.ENTER)
    assert find("#verdict").text.startswith("No stack matches") and "*part*" in find("#verdict").text
    visit("awkward", "#through=main")
    words = shlex.split(find("#verdict").text.split("Run: ")[1])
    assert words == ["memprof", "report", "awkward out", "--thread", "awkward", "--function", "main"], words
    assert f"held {find('#metric-peak b').text} " in memprof(*words[1:])
    for whole, brief in (("a::b::C<>::f", "C<>::f"), ("(anonymous namespace)::C::~C", "C::~C"),
                         ("a::Box<std::string, b::C::D>", None), ("tree node of a::b::C", None)):
        assert browser.execute_script("return briefName(arguments[0])", whole) == (brief or whole)


def inspected():
    """An inspection shows its labels as text, and no figure that takes a recording."""
    assert texts("#metrics span") == ["Live", "Lost", "Retained"]
    resident, live = texts("#overview h3")[:2]
    assert resident == "Resident when it was inspected: 1.05 MiB" and live.startswith("Live: 64.4 KiB")
    assert not texts("img") and "</script><img src=x>" in find("#sites").text
    assert not re.search(r"Peak|Allocations|Never freed|Leaked", find("body").text)
    assert "glibc arena 0: 46.9 KiB used, 8.00 KiB free" in find("#summary").text
    click("#sites td", "shop::Order")
    assert "1,010 live blocks" in find("#details").text and "shop+0x4010 holds" in find("#details").text
    assert "sites overlap" in texts("#overview h3")[-1]
    find("#metric-retained").click()
    assert texts("#direction option")[0] == "Roots first"


def grown():
    assert [text.strip() for text in texts("#overview .entry")] == ["+93.8 KiBshop::Order"]


def unwalkable():
    """With an unknown heap, the parts of the RSS remain."""
    assert texts("#overview h3") == ["Resident when it was inspected: 1.05 MiB"]
    assert "could not be walked" in find("#notes").text
    assert find("#summary").is_displayed() and not find("#flame").is_displayed()


try:
    for check in (planted, shared, compared, many, most, family, shop, rounding, hostile, awkward,
                  inspected, grown, unwalkable):
        address = Path("planted.html" if check is shared else f"{check.__name__}.html").resolve().as_uri()
        browser.get("about:blank")
        browser.get_log("performance")
        browser.get(address)
        check()
        assert not browser.get_log("browser"), "the console is not empty"
        events = [json.loads(entry["message"])["message"] for entry in browser.get_log("performance")]
        assert {event["params"]["request"]["url"].split("#")[0] for event in events
                if event["method"] == "Network.requestWillBeSent"} - {"data:,"} == {address}
finally:
    browser.quit()
