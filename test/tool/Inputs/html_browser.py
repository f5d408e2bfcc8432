"""Starts a headless browser without background networking, and reads and clicks the HTML report in it."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

from selenium import webdriver
from selenium.webdriver.common.by import By

FIREFOX_OFFLINE = {
    "app.normandy.enabled": False, "app.update.enabled": False, "browser.region.update.enabled": False,
    "browser.safebrowsing.downloads.enabled": False, "browser.safebrowsing.malware.enabled": False,
    "browser.safebrowsing.phishing.enabled": False, "browser.newtabpage.enabled": False,
    "datareporting.policy.dataSubmissionEnabled": False, "extensions.update.enabled": False,
    "media.gmp-manager.updateEnabled": False, "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False, "network.dns.disabled": True, "network.trr.mode": 5,
    "network.proxy.type": 0, "toolkit.telemetry.enabled": False,
    # The tests change the address faster than a person can, which Firefox would refuse.
    "dom.navigation.navigationRateLimit.count": 0, "dom.navigation.locationChangeRateLimit.count": 0}
# Fewer processes and fewer frames save CPU time.
FIREFOX_FRUGAL = {"fission.autostart": False, "dom.ipc.processPrelaunch.enabled": False,
                  "layout.frame_rate": 10, "general.smoothScroll": False, "ui.caretBlinkTime": 0}
CHROMIUM_FRUGAL = ["--disable-smooth-scrolling", "--disable-site-isolation-trials",
                   "--renderer-process-limit=1",
                   "--disable-features=SpareRendererForSitePerProcess,RenderDocument,BackForwardCache"]


def start_chromium() -> webdriver.Remote:
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    for argument in (
            "headless disable-gpu disable-quic no-first-run disable-background-networking disable-sync "
            "disable-component-update disable-ipc-flooding-protection window-size=1280,800").split():
        options.add_argument(f"--{argument}")
    options.arguments.extend(CHROMIUM_FRUGAL)
    if os.geteuid() == 0:
        options.add_argument("--no-sandbox")
    options.set_capability("goog:loggingPrefs", {"browser": "ALL", "performance": "ALL"})
    return webdriver.Chrome(service=webdriver.chrome.service.Service(shutil.which("chromedriver")),
                            options=options)


def start_firefox(driver: str) -> webdriver.Remote:
    options = webdriver.FirefoxOptions()
    options.binary_location = shutil.which("firefox-esr")
    for argument in "-headless", "--width=1280", "--height=886":
        options.add_argument(argument)
    for name, value in (FIREFOX_OFFLINE | FIREFOX_FRUGAL).items():
        options.set_preference(name, value)
    return webdriver.Firefox(service=webdriver.firefox.service.Service(driver), options=options)


# A script's argument, if it has one, is the path of geckodriver.
browser = start_firefox(sys.argv[1]) if sys.argv[1:] else start_chromium()


def visit(name: str, state: str = "") -> str:
    address = Path(f"{name}.html").resolve().as_uri()
    browser.get("about:blank")
    browser.get(address + state)
    return address


def find(selector: str) -> webdriver.remote.webelement.WebElement:
    return browser.find_element(By.CSS_SELECTOR, selector)


def texts(selector: str) -> list[str]:
    return browser.execute_script(
        "return [...document.querySelectorAll(arguments[0])].map(e => e.textContent)", selector)


def click(selector: str, start: str) -> None:
    index = next(index for index, text in enumerate(texts(selector)) if text.startswith(start))
    element = browser.find_elements(By.CSS_SELECTOR, selector)[index]
    browser.execute_script("arguments[0].scrollIntoView({block: 'center'})", element)
    element.click()


def memprof(*arguments: str) -> str:
    return subprocess.check_output(["memprof", *arguments], text=True)


def report(*arguments: str) -> dict:
    return json.loads(memprof("report", "--json", "--top=0", "--skip-wrappers", *arguments))
