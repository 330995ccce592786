"""OpenAI's own package, which checks each response against its types."""

import json
from collections.abc import Callable

import jsonschema
import numpy as np
import openai
import pytest
import torch
from conversations import CAPITAL, OVERLONG, WEATHER, Place, user
from serving import CHAT_MODEL, EMBEDDING_MODEL, Server, model_folder
from transformers import AutoModelForCausalLM, AutoTokenizer

GREEDY = {"model": "gpt-any", "temperature": 0}
FUNCTION = {"name": "weather", "parameters": Place.model_json_schema()}


def client_of(server: Server) -> openai.OpenAI:
    return openai.OpenAI(
        base_url=f"{server.url}/v1", api_key="any", max_retries=0, _strict_response_validation=True
    )


@pytest.fixture
def client(chat_server: Server) -> openai.OpenAI:
    return client_of(chat_server)


def test_models(client):
    model = client.models.list().data[0]
    assert (model.id, model.meta["n_ctx"]) == ("smollm2", 1024)
    assert client.models.retrieve("any/name:tag") == model


def test_chat_says_what_transformers_says(client):
    folder = model_folder(CHAT_MODEL)
    tokenizer = AutoTokenizer.from_pretrained(folder)
    model = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    prompt = tokenizer.apply_chat_template(
        [user(CAPITAL)], add_generation_prompt=True, return_tensors="pt"
    )
    expected = model.generate(
        **prompt,
        max_new_tokens=6,
        do_sample=False,
        output_logits=True,
        return_dict_in_generate=True,
    )
    best = torch.cat(expected.logits).log_softmax(-1).topk(3).values

    reply = client.chat.completions.create(
        **GREEDY, messages=[user(CAPITAL)], max_completion_tokens=6, logprobs=True, top_logprobs=3
    )
    (choice,) = reply.choices
    assert choice.message.content == tokenizer.decode(expected.sequences[0, -6:])
    assert choice.finish_reason == "length"
    assert reply.usage.prompt_tokens == prompt["input_ids"].numel()
    assert reply.usage.completion_tokens == 6
    scores = [[top.logprob for top in token.top_logprobs] for token in choice.logprobs.content]
    np.testing.assert_allclose(scores, best, atol=1e-3)


def test_chat_streams_what_it_says_whole_and_reuses_it(client):
    request = {**GREEDY, "messages": [user(CAPITAL)], "max_tokens": 30, "logprobs": True}
    whole = client.chat.completions.create(**request)
    assert "Paris" in whole.choices[0].message.content
    with client.chat.completions.stream(
        **request, stream_options={"include_usage": True}
    ) as stream:
        streamed = stream.get_final_completion()
    assert streamed.choices[0].message.content == whole.choices[0].message.content
    assert [token.bytes for token in streamed.choices[0].logprobs.content] == [
        token.bytes for token in whole.choices[0].logprobs.content
    ]
    assert streamed.usage.total_tokens == whole.usage.total_tokens

    messages = [user(CAPITAL), whole.choices[0].message, user("And of Italy?")]
    second = client.chat.completions.create(**GREEDY, messages=messages, max_tokens=30)
    assert "Rome" in second.choices[0].message.content
    assert second.usage.prompt_tokens_details.cached_tokens >= whole.usage.total_tokens - 1


def test_chat_repeats_itself_for_a_seed(client):
    def stories(seed):
        reply = client.chat.completions.create(
            model="m",
            messages=[user("Tell a story.")],
            temperature=1.5,
            seed=seed,
            n=2,
            max_tokens=12,
        )
        return [choice.message.content for choice in reply.choices]

    first = stories(42)
    assert stories(42) == first
    assert len({*first, *stories(7)}) > 2


def test_chat_calls_a_named_tool_and_takes_its_result(client):
    request = {**GREEDY, "tools": [openai.pydantic_function_tool(Place, name="weather")]}
    messages = [user(WEATHER)]
    choice = {"type": "function", "function": {"name": "weather"}}
    with client.chat.completions.stream(
        **request, messages=messages, tool_choice=choice, parallel_tool_calls=False
    ) as stream:
        (called,) = stream.get_final_completion().choices
    (call,) = called.message.tool_calls
    assert (called.finish_reason, call.function.name) == ("tool_calls", "weather")
    assert isinstance(call.function.parsed_arguments, Place)

    messages += [called.message, {"role": "tool", "tool_call_id": call.id, "content": "Sunny."}]
    reply = client.chat.completions.create(**request, messages=messages, max_tokens=8)
    assert reply.usage.prompt_tokens_details.cached_tokens > reply.usage.prompt_tokens / 2


def test_chat_meets_a_schema(client):
    reply = client.chat.completions.parse(**GREEDY, messages=[user(CAPITAL)], response_format=Place)
    jsonschema.validate(json.loads(reply.choices[0].message.content), Place.model_json_schema())
    assert isinstance(reply.choices[0].message.parsed, Place)


def test_completions(client):
    request = {**GREEDY, "prompt": "1, 2, 3, 4,", "max_tokens": 20, "stop": "7, 8"}
    (choice,) = client.completions.create(**request, logprobs=2).choices
    assert (choice.text, choice.finish_reason) == (" 5, 6, ", "stop")
    assert choice.logprobs.text_offset[0] == len(request["prompt"])
    # The package's type demands of every chunk the reason for an end that only the last one has.
    lax = openai.OpenAI(base_url=client.base_url, api_key="any")
    chunks = lax.completions.create(**request, stream=True)
    assert "".join(chunk.choices[0].text for chunk in chunks) == choice.text

    batch = client.completions.create(**GREEDY, prompt=["A B", "1 2"], echo=True, max_tokens=1)
    assert [choice.text[:3] for choice in batch.choices] == ["A B", "1 2"]


def test_ignore_eos_runs_to_the_limit(client):
    request = {**GREEDY, "messages": [user(CAPITAL)], "max_tokens": 40}
    assert client.chat.completions.create(**request).usage.completion_tokens < 40
    reply = client.chat.completions.create(**request, extra_body={"ignore_eos": True})
    assert reply.usage.completion_tokens == 40


def test_responses_stream_what_they_say_whole(client):
    request = {**GREEDY, "instructions": "Be brief.", "max_output_tokens": 60}
    whole = client.responses.create(**request, input=CAPITAL)
    assert whole.status == "completed" and "Paris" in whole.output_text
    with client.responses.stream(**request, input=CAPITAL) as stream:
        deltas = [event.delta for event in stream if event.type == "response.output_text.delta"]
        assert stream.get_final_response().output_text == "".join(deltas) == whole.output_text

    second = client.responses.create(
        **request, input=[user(CAPITAL), *whole.output, user("And of Italy?")]
    )
    assert second.usage.input_tokens_details.cached_tokens >= whole.usage.total_tokens - 1


def test_responses_call_a_nested_tool(client):
    space = {"name": "sky", "description": "", "tools": [{"type": "function", **FUNCTION}]}
    request = {**GREEDY, "tools": [{"type": "web_search"}, {"type": "namespace", **space}]}
    with client.responses.stream(
        **request, input=WEATHER, tool_choice="required", parallel_tool_calls=False
    ) as stream:
        (call,) = stream.get_final_response().output
    assert (call.type, call.namespace, call.name) == ("function_call", "sky", "weather")
    Place.model_validate_json(call.arguments)

    result = {"type": "function_call_output", "call_id": call.call_id, "output": "Sunny."}
    reply = client.responses.create(
        **request, input=[user(WEATHER), call, result], max_output_tokens=2
    )
    assert reply.incomplete_details.reason == "max_output_tokens"


def test_responses_meet_a_schema(client):
    reply = client.responses.parse(**GREEDY, input=CAPITAL, text_format=Place)
    assert isinstance(reply.output_parsed, Place)


def test_errors(client):
    with pytest.raises(openai.BadRequestError, match="maximum context length is 1024") as caught:
        client.chat.completions.create(**GREEDY, messages=[user(OVERLONG)], stream=True)
    assert caught.value.code == "context_length_exceeded"
    with pytest.raises(openai.BadRequestError) as caught:
        client.responses.create(**GREEDY, input="Hi", previous_response_id="resp_1")
    assert caught.value.param == "previous_response_id"
    with pytest.raises(openai.BadRequestError, match="--embed"):
        client.embeddings.create(model="m", input="Hi")
    with pytest.raises(openai.NotFoundError):
        client.images.generate(prompt="A hearth")


def test_embeddings_are_the_same_in_either_encoding(serve: Callable[..., Server]):
    server = serve(model_folder(CHAT_MODEL), "--embed", model_folder(EMBEDDING_MODEL))
    request = {"model": "m", "input": ["A cat sleeps.", "A kitten naps.", "Taxes are due."]}
    plain = client_of(server).embeddings.create(**request, encoding_format="float")
    vectors = np.array([item.embedding for item in plain.data], np.float32)
    assert vectors.shape == (3, 384)
    assert vectors[0] @ vectors[1] > vectors[0] @ vectors[2] + 0.3

    # By itself it asks for base64, which its strict check takes for a mistake.
    lax = openai.OpenAI(base_url=f"{server.url}/v1", api_key="any")
    raw = lax.embeddings.with_raw_response.create(**request)
    assert isinstance(json.loads(raw.text)["data"][0]["embedding"], str)
    np.testing.assert_array_equal([item.embedding for item in raw.parse().data], vectors)

    short = lax.embeddings.create(**request, dimensions=8).data[0].embedding
    np.testing.assert_allclose(short, vectors[0, :8] / np.linalg.norm(vectors[0, :8]), atol=1e-6)
