"""Compares all the figures of one view of the HTML report with those of the command line."""

import functools
import json
import random
import subprocess
from pathlib import Path
from urllib.parse import urlencode

import html_browser
from html_browser import browser, memprof

report = functools.cache(html_browser.report)

# One call reads the whole page, since each round trip to the browser is slow.
READ_PAGE = """
const all = (selector, within = document) => [...within.querySelectorAll(selector)];
const texts = (selector, within) => all(selector, within).map(each => each.textContent.trim());
const table = id => all(`#${id} tbody tr`).map(row => [texts('td', row)[0], Object.fromEntries(
    texts('td', row).map((text, index) => [texts(`#${id} th`)[index], text]).slice(1))]);
const overview = [];
for (const each of all('#overview h3, #overview .entry')) {
  if (each.matches('h3')) overview.push([each.textContent, []]);
  else overview.at(-1)[1].push([texts('.name, .place', each).join(' ').trim(), texts('b', each)[0]]);
}
return {
  titles: Object.fromEntries(all('#metrics label').map(each => [each.id.slice(7), texts('span', each)[0]])),
  totals: Object.fromEntries(all('#metrics label').map(each => [each.id.slice(7), texts('b', each)[0]])),
  metric: document.querySelector('#metrics :checked').parentElement.id.slice(7),
  sites: table('sites'), thread: table('threads'), scope: table('scopes'), type: table('types'), overview,
  chosen: texts('#sites [aria-current=true] td')[0],
  details: Object.fromEntries(all('#details dt').map(dt => [dt.textContent, dt.nextSibling.textContent])),
  frames: all('.frame').map(each => each.title), verdict: texts('#verdict p'), notes: texts('#notes li'),
  series: all('#series-section')[0].hidden ? null : Number(all('#series-choice')[0].value),
};"""
GO = "history.replaceState(null, '', arguments[0]); dispatchEvent(new Event('popstate'));"


def go(**state: object) -> dict:
    """Shows the view that has this address, and returns what is on the page."""
    return browser.execute_script(GO + READ_PAGE, "#" + urlencode(state))


def page() -> dict:
    return browser.execute_script(READ_PAGE)


@functools.cache
def heap_of(name: str) -> dict:
    return json.loads(
        Path(f"{name}.html").read_text().split('type="application/json">')[1].split("</script>")
        [0])["heaps"][0]


def in_words(metric: str, amount: int) -> str:
    if metric in ("allocations", "temporary"):
        return f"{amount:,}"
    units = ["B", "KiB", "MiB", "GiB", "TiB"]
    while amount >= 1023.5:
        amount, units = amount / 1024, units[1:]
    return f"{amount:.{0 if units[0] == 'B' or amount >= 99.95 else 1 if amount >= 9.995 else 2}f} {units[0]}"


def change_in_words(change: int) -> str:
    return ("+" if change > 0 else "−" if change else "") + in_words("leaked", abs(change))


def label(site: dict) -> str:
    return site["function"] + (f" {Path(site['file']).name}:{site['line']}" if site["file"] else "")


def figure_of(figures: dict[str, int], name: str) -> int:
    """The page puts the module after a function without a file."""
    return figures.get(name, figures.get(name.split()[0], 0))


def ranking(expected: dict, metric: str) -> dict[str, int]:
    return {label(site): site[metric] for site in expected["rankings"][metric]}


def check_totals(shown: dict, expected: dict) -> None:
    """The header, the root of the graph, the overview and the verdict."""
    totals = {name: in_words(name, total) for name, total in expected["totals"].items()
              if name in expected["rankings"] and total is not None}
    for name in totals.keys() - shown["totals"].keys():
        assert any("is left out" in note for note in shown["notes"]), name
    assert shown["totals"].items() <= totals.items(), (shown["totals"], totals)
    assert shown["frames"][0] == f"all: {totals[shown['metric']]}"
    for heading, entries in shown["overview"]:
        for name in (name for name, title in shown["titles"].items() if heading.startswith(f"{title}: ")):
            assert heading.split(": ")[1].startswith(totals[name]), heading
            figures = ranking(expected, name)
            assert [figure for _, figure in entries] == [in_words(name, each)
                                                         for each in figures.values()][:len(entries)]
            assert all(figure == in_words(name, figure_of(figures, site))
                       for site, figure in entries), entries
    if shown["verdict"][0].startswith("No stack matches"):
        assert not any(expected["rankings"].values()), expected["rankings"]
    elif shown["verdict"] != expected["verdict"]:
        assert "Run: memprof report" in shown["verdict"][0], (shown["verdict"], expected["verdict"])


def check_sites(shown: dict, expected: dict) -> None:
    """Every cell in the window of the table of sites, and the details of the chosen site."""
    assert len(shown["sites"]) >= min(len(expected["rankings"][shown["metric"]]), 20)
    for name, title in shown["titles"].items():
        figures = ranking(expected, name)
        for site, cells in shown["sites"]:
            assert cells[title] == in_words(name, figure_of(figures, site)), (site, title, cells, figures)
            if site == shown["chosen"] and figure_of(figures, site):
                assert shown["details"][title] == cells[title], shown["details"]


def check_groups(shown: dict, group: str, flags: list[str]) -> None:
    """The table of threads, scopes or types. A scope's peak is empty where it is unknown."""
    rankings = report("depot", f"--group={group}", *flags)["rankings"]
    for name, title in shown["titles"].items():
        figures = {entry[group] or "(unknown)": entry[name] for entry in rankings.get(name) or []}
        for row, cells in shown[group]:
            if cells.get(title) and (group != "scope" or row in figures or not any("--scope" in flag
                                                                                   for flag in flags)):
                assert cells[title] == in_words(name, figures.get(row,
                                                                  0)), (group, row, title, cells, figures)


@functools.cache
def snapshot_files(pid: int) -> dict[int, str]:
    return {
        report(str(file))["run"]["duration_ms"]: str(file)
        for file in Path("depot").glob(f"*.{pid}.snapshot*")
    }


def check_changes(shown: dict, files: list[str], flags: list[str], zoom: list[str]) -> None:
    def diff(*more: str) -> dict:
        return json.loads(
            memprof("diff", "--json", "--top=0", "--skip-wrappers", "--by=leaked", *files, *flags, *more))

    changes = diff()
    assert shown["totals"]["leaked"] == change_in_words(changes["new"]["leaked"] - changes["old"]["leaked"])
    changes = diff(*zoom) if zoom else changes
    figures = {
        label(site): site["new"] - site["old"]
        for way in ("grew", "shrank")
        for site in changes[way]["leaked"]
    }
    assert len(shown["sites"]) >= min(len(figures), 20)
    for site, cells in shown["sites"]:
        assert cells["Live"] == change_in_words(figure_of(figures, site)), (site, cells, figures)


def zoom_into(shown: dict, chance: random.Random) -> list[str]:
    """Clicks a function that is in one place of the graph, so that --function selects the same stacks."""
    names = sorted({title.split(": ")[0]
                    for title in shown["frames"]} & {"work", "sort", "spread", "flood", "trickle"})
    if not names or shown["metric"] == "retained":
        return []
    name = chance.choice(names)
    shown.update(
        browser.execute_script(
            "document.querySelector(`.frame[title^='${arguments[0]}: ']`).click();" + READ_PAGE, name))
    return [f"--function={name}"]


def check_random_view(chance: random.Random) -> bool:
    """Returns whether the view had any site."""
    heap = heap_of("depot")
    patterns = {"process": {each["number"]: each["pattern"] for each in heap["processes"]},
                "thread": dict(enumerate(heap["threads"])), "scope": dict(enumerate(heap["scopes"])),
                "type": {number: each["name"] for number, each in enumerate(heap["types"])}}
    state = {
        name: chance.choice(sorted(choices))
        for name, choices in patterns.items() if chance.random() < 0.3
    }
    flags = [f"--{name}={patterns[name][number]}" for name, number in state.items()]
    narrowing, compares = chance.choice(["", "function", "zoom", "zoom"]), chance.random() < 0.25
    if narrowing == "function":
        state["through"] = chance.choice(["build", "build*", "work", "calloc", "strdup"])
        flags.append(f"--function={state['through']}")
    state["metric"] = chance.choice(
        ["peak", "leaked", "allocations", "bytes", "temporary", "lost", "retained"])
    shown, files = go(**state), []
    if compares and shown["series"] is not None:
        series = heap["series"][shown["series"]]
        state["from"], state["to"] = sorted(
            int(chance.random() * (len(series["times"]) - 1)) for _ in range(2))
        state["to"] += 1
        shown, files = go(**state), [
            snapshot_files(series["pid"])[series["times"][state[end]]] for end in ("from", "to")
        ]
    zoom = zoom_into(shown, chance) if narrowing == "zoom" else []
    print("view:", state, *flags, *zoom)
    try:
        if files:
            check_changes(shown, files, flags, zoom)
        else:
            check_totals(shown, report("depot", *flags))
            check_sites(shown, report("depot", *flags, *zoom))
            if groups := [group for group in ("thread", "scope", "type") if shown[group]]:
                check_groups(shown, chance.choice(groups), flags)
    except subprocess.CalledProcessError:
        assert "scope" in state  # The command line refuses a scope that the process has not begun.
        assert files or not shown["sites"]
        return False
    return bool(shown["sites"])
