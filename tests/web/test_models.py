"""The Models view: a first start, forecasts, and loading, switching and removing models."""

import json
import shutil

import pytest
from models_view import name_field, row, titles, wait_until_ready
from selenium.webdriver import Keys

HOSTILE = "<img src=x onerror=document.title='hit'><script>alert(1)"


@pytest.fixture
def two_models(server, tiny_model):
    server.install("owner/first", tiny_model("qwen2"))
    server.install("owner/second", tiny_model("qwen3moe"))


def edited(model, folder, **config):
    shutil.copytree(model, folder)
    path = folder / "config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | config))
    return folder


def test_a_first_start_takes_one_click_to_a_loaded_model(page, server, hub, tiny_model):
    server.start()
    suggested = server.request("/hearth/models")["suggested"]
    name, title = suggested[0]["name"], suggested[0]["title"]
    hub.publish(name, tiny_model("qwen2"))

    page.open()
    page.find("h1", "Welcome to Hearth")
    assert titles(page, "suggested") == [model["title"] for model in suggested]
    card = row(page, "suggested", title)
    page.wait_for_text("Recommended", card)
    assert "tokens a second, on the processor" in page.text(card)
    assert "Could not be checked" in page.text(row(page, "suggested", suggested[-1]["title"]))

    page.click("Download", card)
    wait_until_ready(page, name)
    assert "Installed" in page.text(card)
    assert not page.all("h1", "Welcome to Hearth")
    page.click("Chat", page.find(".current"))
    page.find("nav [aria-current]", "Chat")


def test_forecasts_wait_calmly_for_a_hub_that_is_away(page, server, hub, tiny_model):
    hub.answers = False
    server.start()
    first = server.request("/hearth/models")["suggested"][0]
    hub.publish(first["name"], tiny_model("qwen2"))
    page.open("models")
    notice = page.find(".suggested .notice")
    assert "The hub cannot be reached" in page.text(notice)
    assert server.log.read_text().count("/hearth/models/plan") == 1

    hub.answers = True
    page.click("Try again", notice)
    page.wait_for_text("tokens a second", row(page, "suggested", first["title"]))
    assert not notice.is_displayed()


def test_any_name_can_be_checked_before_it_is_downloaded(page, server, hub, tiny_model, tmp_path):
    hub.publish("owner/good", tiny_model("qwen2"))
    hub.publish("owner/odd", edited(tiny_model("qwen2"), tmp_path / "odd", hidden_act="tanh"))
    server.start()
    page.open("models")
    for name, verdict in [("owner/good", "tokens a second"), ("owner/odd", "Would not run here")]:
        name_field(page).clear()
        name_field(page).send_keys(name)
        page.click("Would it run?")
        page.wait_for_text(verdict, page.find(".by-name"))
    assert "tanh" in page.text(page.find(".by-name"))
    assert server.request("/hearth/models")["installed"] == []


def test_a_speed_that_is_unknown_beside_a_busy_model_comes_later(page, server, hub, tiny_model):
    server.start(tiny_model("qwen3moe"))
    first = server.request("/hearth/models")["suggested"][0]
    hub.publish(first["name"], tiny_model("qwen2"))
    with server.long_reply():
        page.open("models")
        card = row(page, "suggested", first["title"])
        page.wait_for_text("Its speed is not known yet", card)
    page.click("Unload")
    page.wait_for_text("tokens a second", card)


@pytest.mark.usefixtures("two_models")
def test_load_switch_unload_and_remove(page, server):
    server.start()
    page.open("models")
    page.find("h2", "No model is loaded")
    first, second = row(page, "installed", "owner/first"), row(page, "installed", "owner/second")

    page.click("Load", first)
    wait_until_ready(page, "owner/first")
    assert "Loaded" in page.text(first) and not page.all("button", "Remove", first)

    page.click("Switch", second)
    wait_until_ready(page, "owner/second")
    assert "Loaded" not in page.text(first)

    page.click("Unload")
    page.find("h2", "No model is loaded")
    assert server.request("/hearth/status")["model"] is None

    page.click("Remove", second)
    page.click("Cancel", page.find("dialog"))
    page.click("Remove", first)
    page.click("Remove", page.find("dialog"))
    page.until(lambda: titles(page, "installed") == ["owner/second"])
    assert "owner/first" not in server.run("list")


def test_a_failed_switch_says_why_and_goes_back(page, server, tiny_model):
    server.install("owner/first", tiny_model("qwen2"))
    # It has too few positions for this context, which shows only after the first has made way.
    server.install("owner/short", tiny_model("gpt2"))
    server.start("owner/first", "--ctx", "2048")
    page.expect_error("/hearth/models/load")
    page.open("models")

    page.click("Switch", row(page, "installed", "owner/short"))
    trouble = page.find(".models > .notice")
    assert "positions" in page.text(trouble) and "owner/first is loaded again" in page.text(trouble)
    wait_until_ready(page, "owner/first")
    assert server.request("/v1/completions", {"prompt": "a", "max_tokens": 2})["choices"][0]["text"]
    page.click("Dismiss", trouble)
    assert not trouble.is_displayed()


def test_a_model_that_cannot_run_says_why(page, server, tiny_model, tmp_path):
    server.install("owner/odd", edited(tiny_model("qwen2"), tmp_path / "odd", hidden_act="tanh"))
    server.start()
    page.open("models")
    odd = row(page, "installed", "owner/odd")
    assert "Cannot run" in page.text(odd) and "tanh" in page.text(odd)
    assert [page.text(button) for button in page.all("button", within=odd)] == ["Remove"]


@pytest.mark.usefixtures("two_models")
def test_the_view_follows_other_clients_and_a_restart(page, server, tiny_model):
    server.start("owner/first")
    page.expect_error("net::ERR_|503")
    page.open("models")
    wait_until_ready(page, "owner/first")
    server.request("/v1/completions", {"model": "owner/second", "prompt": "a", "max_tokens": 1})
    wait_until_ready(page, "owner/second")

    server.stop()
    page.wait_for_text("The server cannot be reached")
    page.click("Switch", row(page, "installed", "owner/first"))
    page.wait_for_text("first could not be loaded. The server cannot be reached.")

    server.install("owner/third", tiny_model("qwen2"))
    server.start("owner/third")
    wait_until_ready(page, "owner/third")
    page.until(lambda: len(titles(page, "installed")) == 3)


@pytest.mark.usefixtures("two_models")
def test_nothing_is_shown_or_changed_without_the_key(page, server):
    server.start(key="open-sesame")
    page.expect_error("401")
    page.open("models")
    page.find("input", "API key").send_keys("wrong", Keys.ENTER)
    page.wait_for_text("did not accept that key")
    assert titles(page, "installed") == []

    page.find("input", "API key").send_keys("open-sesame", Keys.ENTER)
    page.click("Load", row(page, "installed", "owner/first"))
    wait_until_ready(page, "owner/first")


def test_names_stay_text_in_every_view(page, server, tiny_model):
    store = server.home / ".lmstudio/models/owner/repo"
    store.mkdir(parents=True)
    (store / f"{HOSTILE}.gguf").write_text("not a model")
    server.start(tiny_model("qwen2"), "--name", HOSTILE)
    page.open("models")
    wait_until_ready(page, HOSTILE)
    assert "Cannot run" in page.text(row(page, "installed", f"owner/repo/{HOSTILE}"))

    for view, place in [("Monitor", ".monitor > header"), ("Connect", ".connect dl")]:
        page.click(view)
        page.wait_for_text(HOSTILE, page.find(place))
    page.wait_for_text("<img src=x", page.find(".connect pre"))
    assert page.script("return document.querySelectorAll('main :is(img, script)').length") == 0
    assert page.driver.title == "Connect · Hearth"
