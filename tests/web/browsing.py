"""Drives the page in Chromium, and finds its parts as a person would: by what they say."""

import json
import re
import shutil
import time
from collections.abc import Callable
from typing import Any, TypeVar

from hearth_server import PATIENCE, Server
from selenium import webdriver
from selenium.common.exceptions import StaleElementReferenceException
from selenium.webdriver.remote.webelement import WebElement

T = TypeVar("T")

# It is one script because each question to the driver costs some milliseconds.
FIND = """
const [selector, label, scope] = arguments;
return [...(scope ?? document).querySelectorAll(selector)].filter((node) =>
  node.checkVisibility({visibilityProperty: true}) && (label === null ||
  [node.ariaLabel, node.title, node.innerText, node.labels?.[0]?.innerText]
    .some((text) => text?.trim() === label)));
"""


def start_chromium() -> webdriver.Chrome:
    # Naming both programs keeps Selenium from looking for them on the network.
    browser, driver = shutil.which("chromium"), shutil.which("chromedriver")
    assert browser and driver, "these tests need chromium and chromedriver on the PATH"
    options = webdriver.ChromeOptions()
    options.binary_location = browser
    for argument in (
        "--headless=new",
        "--no-sandbox",  # which root cannot have
        "--disable-dev-shm-usage",
        "--disable-background-networking",
        "--no-proxy-server",
        # The name stands for another machine: a page that comes from it is not a secure context.
        "--host-resolver-rules=MAP hearth.test 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
        "--window-size=1280,900",
    ):
        options.add_argument(argument)
    options.set_capability("goog:loggingPrefs", {"browser": "ALL", "performance": "ALL"})
    options.add_experimental_option("perfLoggingPrefs", {"enablePage": False})
    return webdriver.Chrome(options, webdriver.ChromeService(driver))


class Page:
    def __init__(self, driver: webdriver.Chrome, server: Server) -> None:
        self.driver = driver
        self.server = server
        # The stand-in hub has none of the suggested models, so their forecasts are refused.
        self.expected_errors = [r"/hearth/models/plan - Failed to load resource"]

    def open(self, view: str = "", origin: str | None = None) -> None:
        self.driver.get(f"{origin or self.server.url}/{'#/' + view if view else ''}")

    def until(self, condition: Callable[[], T], what: str = "the condition") -> T:
        """Waits for a true value, and gives it."""
        deadline = time.monotonic() + PATIENCE
        while time.monotonic() < deadline:
            try:
                if value := condition():
                    return value
            except StaleElementReferenceException:
                pass
            time.sleep(0.03)
        raise AssertionError(f"waited in vain for {what}. The page says:\n{self.text()}")

    def script(self, source: str, *arguments: object) -> Any:
        return self.driver.execute_script(source, *arguments)

    def all(
        self, selector: str, label: str | None = None, within: WebElement | None = None
    ) -> list[WebElement]:
        """What is visible now, and has this text or accessible name if one is given."""
        return self.script(FIND, selector, label, within)

    def find(
        self, selector: str, label: str | None = None, within: WebElement | None = None
    ) -> WebElement:
        """Waits for the first of `all`."""
        return self.until(lambda: self.all(selector, label, within), f"{selector} {label or ''}")[0]

    def click(self, label: str, within: WebElement | None = None) -> None:
        usable = ":is(button, a, summary):not(:disabled, [aria-disabled=true])"
        self.until(lambda: self.find(usable, label, within).click() is None)

    def press(self, *keys: str) -> None:
        webdriver.ActionChains(self.driver).send_keys(*keys).perform()

    def focused(self) -> WebElement:
        return self.driver.switch_to.active_element

    def text(self, within: WebElement | None = None) -> str:
        return self.script("return (arguments[0] ?? document.body).innerText", within)

    def wait_for_text(self, text: str, within: WebElement | None = None) -> None:
        self.until(lambda: text in self.text(within), repr(text))

    def emulate(self, width: int = 1280, height: int = 800, scheme: str = "light") -> None:
        self.driver.execute_cdp_cmd(
            "Emulation.setDeviceMetricsOverride",
            {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": False},
        )
        features = [{"name": "prefers-color-scheme", "value": scheme}]
        self.driver.execute_cdp_cmd("Emulation.setEmulatedMedia", {"features": features})

    def expect_error(self, pattern: str) -> None:
        """Lets console errors that match pass. Chromium logs one for each request that fails."""
        self.expected_errors.append(pattern)

    def unexpected_errors(self) -> list[str]:
        """Those since the last call. Breaches of the content security policy are among them."""
        return [
            entry["message"]
            for entry in self.driver.get_log("browser")
            if entry["level"] == "SEVERE"
            and not any(re.search(pattern, entry["message"]) for pattern in self.expected_errors)
        ]

    def foreign_requests(self) -> list[str]:
        """The addresses off the server's port that were asked for since the last call."""
        events = [json.loads(e["message"])["message"] for e in self.driver.get_log("performance")]
        urls = [
            event["params"]["request"]["url"]
            for event in events
            if event["method"] == "Network.requestWillBeSent"
        ]
        own = rf"http://(127\.0\.0\.1|hearth\.test):{self.server.port}/"
        return [url for url in urls if url.startswith("http") and not re.match(own, url)]
