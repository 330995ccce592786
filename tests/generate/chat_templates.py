"""Records what Jinja2, set up by transformers, makes of the chat template tests' inputs.

Reads snippets.txt and the templates in $HEARTH_TEST_DATA/templates, and writes snippets.json and
conversations.json in tests/text/templates. The real templates' text may not enter the project, so
only a digest of each rendering is kept.
"""

import json
import os
from datetime import datetime
from pathlib import Path
from typing import Any

import jinja2
from transformers.utils.chat_template_utils import _compile_jinja_template

Object = dict[str, Any]

FOLDER = Path(__file__).parent.parent / "text" / "templates"
NOW = datetime(2025, 3, 7, 9, 5, 3)
DEFAULTS: Object = {
    "bos_token": "<s>",
    "eos_token": "</s>",
    "tools": None,
    "documents": None,
    "add_generation_prompt": False,
    "strftime_now": NOW.strftime,
}
SNIPPET_VARIABLES: Object = {
    "text": "héllo 世界😀",
    "numbers": [3, 1, 4, 1, 5],
    "data": {"name": "Zoë", "tags": ["a", "b"], "nothing": None, "deep": {"x": 1.0, "ok": True}},
    "schema": {"items": 1, "update": 2},
    "people": [
        {"name": "Cy", "age": 30},
        {"name": "al", "age": 30, "pet": ["cat"]},
        {"name": "Bo", "age": 7},
    ],
}

STOP = {
    "type": "object",
    "properties": {
        "city": {"type": "string", "description": 'A name such as "Zürich" or <東京>'},
        "nights": {"type": "integer", "minimum": 0, "maximum": 2**64 - 1, "default": 1},
    },
    "required": ["city"],
}
TRIP = {
    "stops": {"type": "array", "description": "In order", "items": STOP},
    "budget": {"type": ["number", "null"], "description": "In euros", "multipleOf": 0.01},
    "mode": {"type": "string", "description": "How to go", "enum": ["rail", "air"]},
    "note": {"description": "Anything", "oneOf": [{"type": "string"}, {"type": "boolean"}]},
}


def tool(name: str, description: str, properties: Object) -> Object:
    parameters = {"type": "object", "properties": properties, "required": list(properties)[:1]}
    function = {"name": name, "description": description, "parameters": parameters}
    return {"type": "function", "function": function}


def say(role: str, content: Any, **more: Any) -> Object:
    return {"role": role, "content": content, **more}


def call(number: int, name: str, **arguments: Any) -> Object:
    function = {"name": name, "arguments": arguments}
    return {"id": f"call0000{number}", "type": "function", "function": function}


def conversations() -> dict[str, Object]:
    system, question = say("system", "Be brief."), say("user", " Why is the sky blue?\n")
    answer, follow_up = say("assistant", "Scattering."), say("user", "And at dusk?")
    weather = {"city": {"type": "string", "description": "Where"}}
    tools = [tool("weather", "Today's weather", weather), tool("plan", "Plans a trip", TRIP)]
    calls = [
        call(1, "plan", stops=[{"city": "東京", "nights": 2}], budget=1e3, note=True, mode=None),
        call(2, "weather", city='Zürich "HB"'),
    ]
    results = [
        say("tool", '{"ok": true}', tool_call_id="call00001", name="plan"),
        say("tool", "12 °C\nrain", tool_call_id="call00002", name="weather"),
    ]
    one_call = [question, say("assistant", "", tool_calls=calls[:1]), results[0]]
    two_calls = [question, say("assistant", "Let me see.", tool_calls=calls), *results]
    thought = say("assistant", "Scattering.", reasoning_content="\nHm.\n", thinking="Hm.")
    inline_thought = say("assistant", "<think>\nHm.\n</think>\n\nScattering.")
    parts = [{"type": "text", "text": "One. "}, {"type": "text", "text": "Two."}]

    def chat(*messages: Object, **more: Any) -> Object:
        return {"messages": list(messages), "add_generation_prompt": True, **more}

    return {
        "plain": chat(question),
        "system": chat(system, question),
        "multi-turn": chat(system, question, answer, follow_up),
        "finished": chat(question, answer, add_generation_prompt=False),
        "tools": chat(system, question, tools=tools),
        "tool call": chat(*one_call, tools=tools),
        "two tool calls": chat(*two_calls, answer, follow_up, tools=tools),
        "null content": chat(
            question, say("assistant", None, tool_calls=calls[1:]), results[1], tools=tools
        ),
        "reasoning": chat(question, thought, follow_up, thought, enable_thinking=True),
        "inline reasoning": chat(question, inline_thought, follow_up, inline_thought),
        "no thinking": chat(question, enable_thinking=False, reasoning_effort="low"),
        "unicode": chat(say("user", "\u3000你好 👩‍👩‍👧 ｶﾅ e\u0301\r\n\t{{ x }} <|im_end|>\u00a0")),
        "late system": chat(question, answer, system, follow_up),
        "developer": chat(say("developer", "Be brief."), question),
        "content parts": chat(say("user", parts)),
        "empty": chat(),
    }


def render(source: str, variables: Object) -> Object:
    """The output, or the kind of failure: "raises" for raise_exception, and "error" for others."""
    try:
        return {"output": _compile_jinja_template(source).render({**DEFAULTS, **variables})}
    except Exception as error:
        return {"failure": "raises" if type(error) is jinja2.TemplateError else "error"}


def digest(result: Object) -> str:
    """The length and the 64-bit FNV-1a hash of an output, or the kind of failure."""
    if "failure" in result:
        return str(result["failure"])
    data = result["output"].encode()
    value = 0xCBF29CE484222325
    for byte in data:
        value = (value ^ byte) * 0x100000001B3 % 2**64
    return f"{len(data)}:{value:016x}"


def write(name: str, sections: dict[str, list[Object]]) -> None:
    """Writes lists of objects with one object a line, which keeps differences readable."""
    blocks = []
    for key, rows in sections.items():
        lines = ",\n".join(json.dumps(row, ensure_ascii=False) for row in rows)
        blocks.append(f'"{key}": [\n{lines}\n]')
    (FOLDER / name).write_text("{" + ",\n".join(blocks) + "}\n", encoding="utf-8")


def main() -> None:
    lines = (FOLDER / "snippets.txt").read_text(encoding="utf-8").splitlines()
    controls = str.maketrans("⏎␍␉", "\n\r\t")
    sources = [line.translate(controls) for line in lines if line and not line.startswith("#")]
    snippets = [{"source": source, **render(source, SNIPPET_VARIABLES)} for source in sources]
    write("snippets.json", {"variables": [SNIPPET_VARIABLES], "snippets": snippets})

    chats = conversations()
    templates = []
    for path in sorted((Path(os.environ["HEARTH_TEST_DATA"]) / "templates").glob("*.jinja")):
        source = path.read_text(encoding="utf-8")
        digests = {name: digest(render(source, chat)) for name, chat in chats.items()}
        templates.append({"file": path.name, "digests": digests})
    rows = [{"name": name, "variables": chat} for name, chat in chats.items()]
    write("conversations.json", {"conversations": rows, "templates": templates})


if __name__ == "__main__":
    main()
