"""What becomes of a model's text, whether it is friendly, hostile or very long."""

import threading

from chat_view import answers, send, texts, wait_for_answer
from long_replies import SHAPES, long_reply
from selenium.webdriver import Keys

HTML_OF_ANSWER = "return document.querySelector('.answer').innerHTML"
GAP_BELOW = """
const pane = document.querySelector(".scroller");
return pane.scrollHeight - pane.clientHeight - pane.scrollTop;
"""

# Renders each text twice: as it grows by the given steps, and whole.
RENDER_BOTH_WAYS = """
const [cases] = arguments;
const {createParser} = await import("/assets/lib/markdown-it.min.js")
  .then(() => import("/assets/lib/highlight.min.js"))
  .then(() => import("/assets/chat/markdown/parser.js"));
const {patchesBetween} = await import("/assets/chat/markdown/patches.js");
const {applyPatch} = await import("/assets/chat/markdown/nodes.js");

function render(text, step) {
  const [root, parse] = [document.createElement("div"), createParser()];
  let [tree, heaviest, weight] = [[], 0, 0];
  for (let end = step; end < text.length + step; end += step) {
    const next = parse(text.slice(0, end), end < text.length);
    for (const patch of patchesBetween(tree, next)) {
      applyPatch(root, patch);
      heaviest = Math.max(heaviest, patch.weight);
      weight += patch.weight;
    }
    tree = next;
  }
  return {html: root.innerHTML, heaviest, weight};
}
return cases.map(([text, step]) => [render(text, step), render(text, text.length)]);
"""

SAMPLE = r"""Title
=====

It costs $5 and $10, or $5-$10 in `$HOME/$USER`, for main.py and [a later link][later].
So $a_1 * b_1$ and \(c\) give $$d$$ and \[e\], but $\nonsense$ stays.

$$
\vec{v}
- w
$$

| Left | Right |
|---|--:|
| one<br>two | *2* |

3. tight
4. then

5. loose
   - [x] nested

```python
if a < b: print("&lt;")
```

[later]: https://example.invalid/page
"""


def test_markdown_code_tables_and_maths(page, scripted):
    scripted.say(SAMPLE)
    send(page, "show")
    [answer] = answers(page)
    assert "It costs $5 and $10, or $5-$10 in $HOME/$USER, for main.py" in answer
    formulas = [source.strip() for source in texts(page, ".katex annotation")]
    assert formulas == ["a_1 * b_1", "c", "d", "e", "\\vec{v}\n- w"]
    assert len(texts(page, ".katex-display")) == 3
    assert texts(page, ".formula code") == ["\\nonsense"]
    assert texts(page, ".answer h2") == ["Title"]
    assert texts(page, ".answer a") == ["a later link"]
    assert texts(page, ".answer td:has(br), .answer td.right em") == ["onetwo", "2"]
    assert texts(page, ".answer ol[start='3'] ul li") == ["☑ nested"]
    assert texts(page, ".hljs-keyword") == ["if"]

    for button, copied in (
        ("Copy the code", 'if a < b: print("&lt;")'),
        ("Copy the reply", SAMPLE),
    ):
        page.click(button)
        page.find(".unseen", "Copied", page.find("button", button))
        box = page.find("textarea", "Message")
        box.send_keys(Keys.CONTROL, "a", "v")
        assert box.get_attribute("value") == copied


def test_hostile_output_stays_text(page, scripted):
    tags = '<script>window.ran = 1</script> <img src=x onerror="window.ran = 1">'
    image = f"{scripted.url}/image.png"
    scripted.say(
        f"{tags}\n\n[a](javascript:window.ran=1) [b](JaVaScRiPt&colon;x) <javascript:x> "
        f"[c](data:text/html,x) [d](/hearth/status) ![picture]({image})\n\n"
        rf"$\href{{javascript:x}}{{e}} \includegraphics{{{image}}} \htmlClass{{toasts}}{{f}}$ "
        r"$\def\a{\a\a}\a$"
        f'\n\n```"><svg/onload=window.ran=1>\n{tags}\n```\n\n```xml\n{tags}\n```'
    )
    send(page, tags)
    assert answers(page)[0].count(tags) == 3
    assert texts(page, ".bubble") == [tags]
    assert (
        texts(page, ".chat :is(script, iframe, .toasts), .messages img, .messages [onload]") == []
    )
    links = page.script("return [...document.querySelectorAll('.answer [href]')]")
    assert [(link.text, link.get_attribute("href")) for link in links] == [
        ("Image: picture", image)
    ]
    loaded = page.script("return performance.getEntriesByType('resource').map(({name}) => name)")
    assert image not in loaded and page.script("return window.ran") is None


def test_a_text_that_stalls_the_parser_is_shown_plainly_and_holds_up_no_other(page, scripted):
    scripted.say("*a **a " * 100 + "b" + " a** a*" * 100)
    send(page, "nest")
    answers(page)
    assert len(texts(page, ".answer :is(em, strong)")) == 120

    page.script("""
      const [post, later] = [Worker.prototype.postMessage, setTimeout];
      let stalled = false;
      Worker.prototype.postMessage = function (request) {
        stalled = request.text?.includes("stall");
        if (!stalled) post.call(this, request);
        queueMicrotask(() => (stalled = false));
      };
      window.setTimeout = (run, delay, ...rest) => later(run, stalled ? 0 : delay, ...rest);
    """)
    scripted.say("**stall**")
    send(page, "stall")
    assert answers(page, 2)[1] == "**stall**"
    assert len(texts(page, ".answer :is(em, strong)")) == 120


def test_the_preview_runs_the_code_as_it_grows_but_reaches_nothing(page, scripted):
    def preview_says(text):
        page.driver.switch_to.default_content()
        page.driver.switch_to.frame(page.find(".preview iframe"))
        frames = page.driver.find_elements("tag name", "iframe")
        if len(frames) != 1:
            return False
        page.driver.switch_to.frame(frames[0])
        return text in page.script("return document.body?.innerText ?? ''")

    page.expect_error("Content Security Policy")
    more = threading.Event()
    tries = f"""<script>
      const tries = [() => top.document.title, () => localStorage.length,
        () => indexedDB.open("hearth"), () => fetch("{scripted.url}/health", {{mode: "no-cors"}})];
      Promise.allSettled(tries.map(async (attempt) => attempt()))
        .then((results) => document.body.append(results.map(({{status}}) => status).join(" ")));
    </script>"""
    scripted.say("```html\n<p><script>const n = 6; document.write(n * 7)</script>", more, tries)
    send(page, "make a page")
    wait_for_answer(page, 50)
    assert not page.all("iframe")
    page.click("Preview")
    try:
        page.until(lambda: preview_says("42"))
        more.set()
        page.until(lambda: preview_says("42\n\nrejected rejected rejected rejected"))
    finally:
        page.driver.switch_to.default_content()


def test_any_shape_streams_to_what_it_is_whole_in_small_steps_without_doing_over(page, scripted):
    cases = {"sample": (SAMPLE, 1)}
    cases |= {shape: ("".join(long_reply(shape, 4000)), 401) for shape in SHAPES}
    results = page.script(f"return (async () => {{ {RENDER_BOTH_WAYS} }})()", [*cases.values()])
    for name, (streamed, whole) in zip(cases, results, strict=True):
        assert streamed["html"] == whole["html"], name
        assert whole["heaviest"] < 200, name
        assert name == "sample" or streamed["weight"] < 1.5 * whole["weight"], name


def test_a_stream_leaves_finished_blocks_and_a_reader_above_alone(page, scripted):
    tokens = long_reply("mixed", 3000)
    gates = [threading.Event(), threading.Event()]
    scripted.say(*tokens[:1000], gates[0], *tokens[1000:2000], gates[1], *tokens[2000:], "\n\nEnd")
    send(page, "write")
    page.until(lambda: len(texts(page, ".answer h2")) > 5 and not texts(page, "[aria-busy]"))
    page.until(lambda: page.script(GAP_BELOW) < 2)
    watch = """
      window.changes = 0;
      const observer = new MutationObserver((all) => (window.changes += all.length));
      const everything = {subtree: true, childList: true, characterData: true};
      observer.observe(document.querySelector(".answer .chunk"), everything);
      document.querySelector(".scroller").scrollTop = 0;
    """
    page.script(watch)
    page.find("button", "Go to the end")
    sections = len(texts(page, ".answer h2"))
    gates[0].set()
    page.until(lambda: len(texts(page, ".answer h2")) > sections + 3)
    assert page.script("return document.querySelector('.scroller').scrollTop") == 0

    page.click("Go to the end")
    gates[1].set()
    assert answers(page)[0].endswith("End")
    page.until(lambda: page.script(GAP_BELOW) < 2)
    assert page.script("return window.changes") == 0
    streamed = page.script(HTML_OF_ANSWER)
    page.driver.refresh()
    answers(page)
    assert page.script(HTML_OF_ANSWER) == streamed
    page.until(lambda: page.script(GAP_BELOW) < 2)
