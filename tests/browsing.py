"""Headless browsers, and what must hold of any page in them."""

import contextlib
import os
import shutil

from helpers import wait_until
from selenium import webdriver

DRIVERS = {"chromium": "chromedriver", "firefox": "geckodriver"}
# Pairs of texts in figures whose boxes cross, and texts that stick out of their figure.
CLASHES = """
const clashes = [];
for (const plot of document.querySelectorAll(".js-plotly-plot")) {
  const frame = plot.getBoundingClientRect();
  const texts = [...plot.querySelectorAll("text")]
    .map((text) => [text.textContent, text.getBoundingClientRect()])
    .filter(([words, box]) => words.trim() && box.width > 1 && box.height > 1);
  texts.forEach(([words, a], index) => {
    if (a.left < frame.left - 2 || a.right > frame.right + 2 || a.bottom > frame.bottom + 2)
      clashes.push([plot.dataset.figure, words]);
    for (const [other, b] of texts.slice(index + 1))
      if (Math.min(a.right, b.right) - Math.max(a.left, b.left) > 1
          && Math.min(a.bottom, b.bottom) - Math.max(a.top, b.top) > 3)
        clashes.push([plot.dataset.figure, words, other]);
  });
}
if (document.documentElement.scrollWidth > innerWidth) clashes.push(["the page is too wide"]);
return clashes;
"""


@contextlib.contextmanager
def launched(name, dark=False):
    """Its ``complaints`` are whatever has reached its console."""
    driver = shutil.which(DRIVERS[name])
    if name == "chromium":
        options, kind, service = (
            webdriver.ChromeOptions(),
            webdriver.Chrome,
            webdriver.ChromeService,
        )
        options.binary_location = shutil.which("chromium")
        flags = ["disable-gpu", "disable-background-networking", "disable-component-update"]
        flags += ["no-sandbox"] * (os.geteuid() == 0) + ["force-dark-mode"] * dark
    else:
        options, kind, service = (
            webdriver.FirefoxOptions(),
            webdriver.Firefox,
            webdriver.FirefoxService,
        )
        options.binary_location, flags = shutil.which("firefox-esr") or shutil.which("firefox"), []
        options.set_preference("layout.css.prefers-color-scheme.content-override", int(not dark))
    for flag in ("headless", *flags):
        options.add_argument(f"--{flag}")
    options.enable_bidi = True
    with kind(options, service(driver)) as browser:
        browser.complaints = []
        browser.script.add_console_message_handler(browser.complaints.append)
        browser.script.add_javascript_error_handler(browser.complaints.append)
        yield browser


def resize(browser, width, height=900):
    viewport = {"width": width, "height": height}
    browser.browsing_context.set_viewport(context=browser.current_window_handle, viewport=viewport)


def visit(browser, address, width=1400):
    browser.get("about:blank")
    browser.complaints.clear()
    resize(browser, width)
    browser.get(address)
    wait_until(
        lambda: browser.complaints or browser.execute_script("return document.body.dataset.drawn")
    )
    assert browser.complaints == []
