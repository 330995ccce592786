"""The Connect view: addresses, settings, the key, and copying."""

import tomllib

from selenium.webdriver import ActionChains, Keys

KEY = 'it\'s-a-"secret"-k3y'


def pasted(page):
    """What the clipboard holds, as a person would find out."""
    field = page.script("return document.body.appendChild(document.createElement('textarea'))")
    field.click()
    ActionChains(page.driver).key_down(Keys.CONTROL).send_keys("v").key_up(Keys.CONTROL).perform()
    text = page.until(lambda: field.get_property("value"), "the clipboard")
    page.script("arguments[0].remove()", field)
    return text


def choose(page, client):
    page.find(".connect label", client).click()
    return page.find("pre", "Settings")


def test_settings_are_those_of_the_command_and_follow_the_model(page, server, tiny_model):
    server.install("owner/tiny", tiny_model("qwen2"))
    server.start()
    page.open("connect")
    page.find("a", "Load a model")
    assert f"{server.url}/v1" in page.text() and "None is needed" in page.text()

    server.request("/hearth/models/load", {"name": "owner/tiny"})
    for title in ["Codex", "OpenCode", "Continue", "Open WebUI", "Claude Code"]:
        printed = server.run("connect", title, "--port", str(server.port))
        assert page.text(choose(page, title)) == printed
    page.click("Copy the settings")
    assert pasted(page) == printed


def test_the_key_is_masked_but_copied_even_on_plain_http_from_elsewhere(page, server, tiny_model):
    server.start(tiny_model("qwen2"), "--allow-host", "hearth.test", key=KEY)
    page.expect_error("401")
    origin = f"http://hearth.test:{server.port}"
    page.open("connect", origin)
    assert page.script("return navigator.clipboard") is None
    page.find("input", "API key").send_keys(KEY, Keys.ENTER)

    for title in ["Claude Code", "OpenCode", "Continue", "Open WebUI", "Codex"]:
        assert "••••" in page.text(choose(page, title))
        assert "k3y" not in page.driver.page_source
    page.click("Copy the settings")
    provider = tomllib.loads(pasted(page))["model_providers"]["hearth"]
    assert provider["base_url"] == f"{origin}/v1"
    assert provider["http_headers"] == {"Authorization": f"Bearer {KEY}"}
    page.click("Copy the API key")
    assert pasted(page) == KEY

    page.click("Show the API key")
    assert KEY in page.text(page.find(".connect dl")) and "k3y" in page.text(page.find("pre"))
    page.click("Monitor")
    page.click("Connect")
    assert "k3y" not in page.text(page.find(".connect"))
