"""Ollama's own package, which checks each response against its types."""

import time
from collections.abc import Callable
from datetime import UTC, datetime, timedelta

import numpy as np
import ollama
import pytest
from conversations import CAPITAL, OVERLONG, Place, user
from serving import CHAT_MODEL, EMBEDDING_MODEL, Server, model_folder

GREEDY = {"model": "any", "options": {"temperature": 0, "num_predict": 40, "num_ctx": 8192}}


@pytest.fixture
def client(chat_server: Server) -> ollama.Client:
    return ollama.Client(chat_server.url)


def test_models(client):
    listed = client.list().models[0]
    assert (listed.model, listed.details.parameter_size) == ("smollm2", "134.52M")
    assert client.ps().models[0].context_length == 1024
    shown = client.show("smollm2:latest")
    assert shown.capabilities == ["completion", "tools"]
    assert shown.modelinfo["llama.context_length"] == 1024
    assert client.generate("smollm2").done_reason == "load"


def test_chat_streams_what_it_says_whole(client):
    whole = client.chat(**GREEDY, messages=[user(CAPITAL)])
    assert whole.done_reason == "stop" and "Paris" in whole.message.content
    *pieces, last = client.chat(**GREEDY, messages=[user(CAPITAL)], stream=True)
    assert "".join(piece.message.content for piece in pieces) == whole.message.content
    assert (last.prompt_eval_count, last.eval_count) == (whole.prompt_eval_count, whole.eval_count)
    assert last.total_duration > last.eval_duration > 0
    assert client.generate(**GREEDY, prompt=CAPITAL).response == whole.message.content

    second = client.chat(**GREEDY, messages=[user(CAPITAL), whole.message, user("And of Italy?")])
    assert "Rome" in second.message.content


def test_chat_calls_a_tool_again(client):
    def weather(city: str) -> str:
        """Gets the weather in a city."""
        return f"Sunny in {city}."

    # Nothing in this protocol forces a call, so the model is shown some.
    messages = []
    for city in ("Rome", "Oslo"):
        call = {"function": {"name": "weather", "arguments": {"city": city}}}
        messages += [
            user(f"Weather in {city}?"),
            {"role": "assistant", "tool_calls": [call]},
            {"role": "tool", "tool_name": "weather", "content": weather(city)},
            {"role": "assistant", "content": "Sunny."},
        ]
    request = {**GREEDY, "messages": [*messages, user("Weather in Paris?")], "tools": [weather]}
    call = client.chat(**request).message.tool_calls[0]
    assert (call.function.name, call.function.arguments) == ("weather", {"city": "Paris"})
    pieces = client.chat(**request, stream=True)
    assert next(piece.message.tool_calls for piece in pieces if piece.message.tool_calls) == [call]


def test_generate(client):
    pieces = list(
        client.generate(**GREEDY, prompt="1, 2, 3,", raw=True, logprobs=True, stream=True)
    )
    text = "".join(piece.response for piece in pieces)
    assert text.startswith(" 4, 5") and pieces[-1].done_reason == "length"
    assert "".join(score.token for piece in pieces for score in piece.logprobs or []) == text
    reply = client.generate(**GREEDY, prompt=CAPITAL, format=Place.model_json_schema())
    Place.model_validate_json(reply.response)


def test_pull_and_keep_alive(client):
    assert [part.status for part in client.pull(f"hf.co/{CHAT_MODEL}", stream=True)][
        -1
    ] == "success"
    assert client.generate("smollm2", keep_alive=0).done_reason == "unload"
    deadline = time.monotonic() + 10
    while client.ps().models:
        assert time.monotonic() < deadline
    client.generate("smollm2", "Hi", options={"num_predict": 1}, keep_alive="10m")
    left = client.ps().models[0].expires_at - datetime.now(UTC)
    assert timedelta(minutes=9) < left <= timedelta(minutes=10)


def test_errors(client):
    with pytest.raises(ollama.ResponseError, match="input length exceeds the context") as caught:
        list(client.chat(**GREEDY, messages=[user(OVERLONG)], stream=True))
    assert caught.value.status_code == 400
    with pytest.raises(ollama.ResponseError, match="pulls from Hugging Face"):
        client.pull("any")


def test_embeddings(serve: Callable[..., Server]):
    server = serve(model_folder(CHAT_MODEL), "--embed", model_folder(EMBEDDING_MODEL))
    client = ollama.Client(server.url)
    name = client.list().models[1].model
    assert client.show(name).capabilities == ["embedding"]
    vectors = client.embed(name, [CAPITAL, OVERLONG]).embeddings
    np.testing.assert_allclose(np.linalg.norm(vectors, axis=1), [1, 1], atol=1e-5)
    alone = client.embeddings(name, CAPITAL).embedding
    assert np.dot(alone, vectors[0]) > 0.999
    assert len(client.embed(name, CAPITAL, dimensions=8).embeddings[0]) == 8
    with pytest.raises(ollama.ResponseError, match="input length exceeds the context"):
        client.embed(name, OVERLONG, truncate=False)
