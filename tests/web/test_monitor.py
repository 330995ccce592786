"""The Monitor view, under real requests from another client."""

import re

PROMPT = "one two three four five six seven eight nine ten " * 20

# No tiny model outgrows a tier, and there may be no GPU, so these figures are put into the status.
AS_IF_TIERED = """
const [realFetch, GiB] = [fetch, 2 ** 30];
const eachSecond = {experts_on_gpu: 70, experts_in_ram: 20, experts_read_ahead: 6,
                    experts_missed: 4, bus_bytes: 2 * GiB, disk_bytes: 100.2 * 2 ** 20};
window.fetch = async (...request) => {
  const status = await (await realFetch(...request)).json();
  for (const name in eachSecond) status.counters[name] = eachSecond[name] * status.seconds;
  status.memory.push({tier: "gpu", bytes: 6 * GiB, total: 8 * GiB});
  return Response.json(status);
};
"""


def complete(server, tokens):
    body = {"prompt": PROMPT, "max_tokens": tokens, "temperature": 0}
    return server.request("/v1/completions", body)


def panel(page, title):
    return page.find("section", title)


def reading(page, title):
    return page.text(page.find("dl", within=panel(page, title)))


def heights(page, title):
    """Of the points that are drawn, from 0 on the axis to 1000."""
    drawn = (
        "return [...arguments[0].querySelectorAll('.line, .dots')].map(p => p.getAttribute('d'))"
    )
    path = "".join(page.script(drawn, panel(page, title)))
    return [1000 - int(y) for y in re.findall(r",(\d+)", path)]


def wait_for_samples(page, count):
    """Memory is plotted at every poll."""
    before = len(heights(page, "Memory"))
    page.until(lambda: len(heights(page, "Memory")) >= before + count)


def test_work_is_plotted_while_another_view_is_shown_and_idleness_is_a_gap(
    page, server, tiny_model
):
    server.start(tiny_model("qwen2"))
    page.open("connect")
    page.wait_for_text("qwen2")
    usage = [complete(server, 300)["usage"] for _ in range(2)]
    reused = usage[1]["prompt_tokens_details"]["cached_tokens"] / (2 * usage[0]["prompt_tokens"])
    page.wait_for_text("qwen2", page.find(".model-chip"))
    polls = "return performance.getEntriesByName(location.origin + '/hearth/status').length"
    before = page.script(polls)
    page.until(lambda: page.script(polls) > before + 1)

    page.click("Monitor")
    counters = server.request("/hearth/status")["counters"]
    page.wait_for_text("600 tokens written", panel(page, "Decoding speed"))
    assert re.fullmatch(r"[\d,.]+ tok/s", reading(page, "Decoding speed"))
    assert re.fullmatch(r"[\d,.]+ tok/s", reading(page, "Prompt speed"))
    assert reading(page, "Prefix reuse") == f"{reused:.0%}"
    accepted = counters["accepted_tokens"] / counters["drafted_tokens"]
    assert reading(page, "Draft acceptance") == f"{accepted:.0%}"
    assert re.fullmatch(r"RAM\s[\d.]+ MiB of [\d.]+ GiB", reading(page, "Memory"))
    summary = page.find("[role=img]", within=panel(page, "Decoding speed")).accessible_name
    assert re.fullmatch(r"In the last 1 min: at most [\d,.]+ tok/s", summary)

    busy = heights(page, "Decoding speed")
    wait_for_samples(page, 1)
    assert heights(page, "Decoding speed") == busy and min(busy) > 0


def test_slots_and_the_queue_move_with_requests(page, server, tiny_model):
    server.start(tiny_model("qwen3moe"), "--slots", "2", "--draft", "off")
    page.open("monitor")

    def wait_for(text):
        page.until(lambda: reading(page, "Slots and queue").split() == text.split(), text)

    wait_for("Running 0 of 2 Waiting 0")
    with server.long_reply(), server.long_reply(), server.long_reply():
        wait_for("Running 2 of 2 Waiting 1")
        page.until(lambda: max(heights(page, "Context in use")) > 0)
    wait_for("Running 0 of 2 Waiting 0")
    assert max(heights(page, "Slots and queue")) == 1000


def test_counters_begin_again_with_another_model(page, server, tiny_model):
    server.install("owner/first", tiny_model("qwen2"))
    server.install("owner/second", tiny_model("qwen3moe"))
    server.start()
    page.open("monitor")
    page.find("h2", "Nothing to watch yet")

    for name, tokens in [("owner/first", 500), ("owner/second", 20)]:
        server.request("/hearth/models/load", {"name": name})
        complete(server, tokens)
        page.until(lambda n=tokens: f"\n{n} tokens written" in page.text(), "its count")
    counters = server.request("/hearth/status")["counters"]
    shown = float(reading(page, "Decoding speed").split()[0].replace(",", ""))
    assert abs(shown / (counters["picked_tokens"] / counters["decode_seconds"]) - 1) < 0.5
    assert len(heights(page, "Decoding speed")) >= 2


def test_each_tier_has_its_memory_hit_rate_and_traffic(page, server, tiny_model):
    server.start(tiny_model("qwen3moe"))
    page.open("monitor")
    page.wait_for_text("too large for the GPU", panel(page, "Hit rate"))
    page.script(AS_IF_TIERED)
    page.until(lambda: reading(page, "Hit rate") == "GPU\n70%\nRAM\n20%\nDisk\n10%")
    assert "60% of those on disk were read ahead" in page.text(panel(page, "Hit rate"))
    assert reading(page, "Memory").splitlines()[:2] == ["GPU", "6.0 GiB of 8.0 GiB"]
    assert 750 in heights(page, "Memory")
    page.until(lambda: reading(page, "Traffic").splitlines()[1::2] == ["2.0 GiB/s", "100 MiB/s"])
