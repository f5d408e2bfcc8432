"""Uses the HTML reports in the working folder as a person would, in headless Chromium."""

import json
import os
import shutil
from pathlib import Path

from selenium import webdriver
from selenium.webdriver.chrome.service import Service
from selenium.webdriver.common.by import By
from selenium.webdriver.common.keys import Keys
from selenium.webdriver.support.ui import Select

options = webdriver.ChromeOptions()
options.binary_location = shutil.which("chromium")
for argument in ("headless disable-gpu disable-quic no-first-run disable-background-networking "
                 "disable-component-update disable-sync window-size=1366,768").split():
    options.add_argument(f"--{argument}")
if os.geteuid() == 0:
    options.add_argument("--no-sandbox")
options.set_capability("goog:loggingPrefs", {"browser": "ALL", "performance": "ALL"})
browser = webdriver.Chrome(service=Service(shutil.which("chromedriver")), options=options)


def find(selector):
    return browser.find_element(By.CSS_SELECTOR, selector)


def texts(selector):
    return browser.execute_script(
        "return [...document.querySelectorAll(arguments[0])].map(e => e.textContent)", selector)


def click(selector, start):
    index = next(index for index, text in enumerate(texts(selector)) if text.startswith(start))
    element = browser.find_elements(By.CSS_SELECTOR, selector)[index]
    browser.execute_script("arguments[0].scrollIntoView({block: 'center'})", element)
    element.click()


def planted():
    assert "never touched" in find("#findings").text
    assert "peak 4.17 MiB" in texts("#timeline text") and len(texts("#timeline polygon")) > 2
    assert "hold_peak · 3.81 MiB" in texts(".frame")
    find("#resident > div").send_keys("")
    assert "MiB, of which heap" in find("#resident-status").text and "Resident" in texts("#summary dt")

    find("#metric-allocations").click()
    assert "churn · 5,000" in texts(".frame") and texts("tbody td")[0].startswith("churn")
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

    click("th button", "Site")
    names = texts("tbody td:first-child")
    assert names[0].startswith("checked_malloc") and names[-1].startswith("use_corner")
    click("th button", "Leaked")
    assert texts("tbody td")[:4] == ["leak planted.cc:34", "0 B", "140 B", "7"]
    find("tbody tr").click()
    find("tbody tr").send_keys(Keys.DOWN)
    assert find("#details h2").text != "leak"
    find("#filter").send_keys("corner")
    click("tbody tr", "use_corner")
    assert len(texts("tbody tr")) == 1 and "main planted.cc" in find("#details ol").text
    assert find(".heat :nth-child(3)").get_attribute("title") == "bytes 16–23: 100 accesses"

    light = find("body").value_of_css_property("background-color")
    browser.execute_cdp_cmd("Emulation.setEmulatedMedia",
                            {"features": [{"name": "prefers-color-scheme", "value": "dark"}]})
    assert find("body").value_of_css_property("background-color") != light
    assert browser.execute_script("return document.body.scrollWidth <= innerWidth")


def compared():
    assert "hold_peak · +3.81 MiB" in texts(".frame") and texts("tbody td")[1] == "+3.81 MiB"
    find("#metric-allocations").click()
    assert "churn · −2,500" in texts(".frame")


def many():
    assert "lightest stacks are summed" in find("#notes").text
    find("#metric-allocations").click()
    assert texts(".frame")[0] == "all · " + find("#metric-allocations b").text
    assert find("#metric-allocations b").text.startswith("1,000,0")


def hostile():
    assert not texts("img") and "</script><img src=x onerror=alert(1)>" in find("#summary").text
    assert find("#details h2").text.startswith('a;b\\x0a"c"')


try:
    for check in (planted, compared, many, hostile):
        address = Path(f"{check.__name__}.html").resolve().as_uri()
        browser.get("about:blank")
        browser.get_log("performance")
        browser.get(address)
        check()
        assert not browser.get_log("browser"), "the console is not empty"
        events = [json.loads(entry["message"])["message"] for entry in browser.get_log("performance")]
        assert {event["params"]["request"]["url"] for event in events
                if event["method"] == "Network.requestWillBeSent"} - {"data:,"} == {address}
finally:
    browser.quit()
