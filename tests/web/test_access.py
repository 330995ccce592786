"""The Models, Monitor and Connect views by keyboard alone, and on a phone."""

from models_view import titles, wait_until_ready
from selenium.webdriver import Keys

NAME_OF_FOCUSED = "const node = document.activeElement; return node.ariaLabel ?? node.innerText"


def tab_to(page, name):
    page.find("a, button, input", name)
    for _ in range(40):
        page.press(Keys.TAB)
        if page.script(NAME_OF_FOCUSED) == name:
            return
    raise AssertionError(f"Tab does not reach {name}")


def test_models_are_managed_by_keyboard_and_the_focus_survives(page, server, hub, tiny_model):
    server.install("owner/first", tiny_model("qwen2"))
    hub.publish("owner/second", tiny_model("qwen2"))
    hub.held_at = 0.5
    server.start("owner/first")
    page.open("models")
    tab_to(page, "Name or address on Hugging Face")
    page.press("owner/second", Keys.ENTER)

    tab_to(page, "Pause owner/second")
    page.press(Keys.ENTER)
    page.until(lambda: page.script(NAME_OF_FOCUSED) == "Resume owner/second")
    hub.held_at = 1
    page.press(Keys.SPACE)
    page.until(lambda: len(titles(page, "installed")) == 2 and not titles(page, "downloads"))
    assert page.script("return document.activeElement.closest('.models') !== null")

    tab_to(page, "Switch to owner/second")
    page.press(Keys.ENTER)
    wait_until_ready(page, "owner/second")
    assert page.script(NAME_OF_FOCUSED) == "Chat with owner/second"

    tab_to(page, "Remove owner/first")
    page.press(Keys.ENTER)
    page.find("dialog")
    page.press(Keys.TAB, Keys.ENTER)
    page.until(lambda: titles(page, "installed") == ["owner/second"])
    assert page.script("return document.activeElement.closest('.installed') !== null")


def test_arrow_keys_choose_a_span_and_a_client(page, server, tiny_model):
    server.start(tiny_model("qwen2"))
    page.open("monitor")
    page.find("input", "1 min").send_keys(Keys.ARROW_RIGHT)
    page.wait_for_text("5 min ago")
    page.open("connect")
    page.find("input", "Claude Code").send_keys(Keys.ARROW_RIGHT)
    page.wait_for_text("[model_providers.hearth]")
    assert page.focused().accessible_name == "Codex"


def test_no_view_is_wider_than_a_phone(page, server, tiny_model):
    name = "an-owner-with-a-long-name/" + "UnbrokenModelName" * 4
    server.install(name, tiny_model("qwen2"))
    server.start(name)
    page.emulate(width=340, height=700, scheme="dark")
    for view, last in [("models", ".by-name"), ("monitor", ".panel"), ("connect", "pre")]:
        page.open(view)
        page.find(last)
        spare = "return arguments[0].clientWidth - arguments[0].scrollWidth"
        assert page.script(spare, page.find(".page")) == 0, view
