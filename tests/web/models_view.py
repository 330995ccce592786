"""The parts of the Models view."""

from browsing import Page
from selenium.webdriver.remote.webelement import WebElement


def row(page: Page, section: str, title: str) -> WebElement:
    """Waits for an entry of "installed", "downloads" or "suggested"."""
    heading = page.find(f".{section} h3", title)
    return page.script("return arguments[0].closest('li')", heading)


def titles(page: Page, section: str) -> list[str]:
    return [page.text(heading) for heading in page.all(f".{section} h3")]


def name_field(page: Page) -> WebElement:
    return page.find("input", "Name or address on Hugging Face")


def wait_until_ready(page: Page, name: str) -> None:
    """Until the page and the server both say that this is the model."""
    page.find(".current[data-state=ready] h2", name)
    assert page.server.request("/hearth/status")["model"]["name"] == name
