"""Anthropic's own package, which checks each response against its types."""

import anthropic
import pytest
from conversations import CAPITAL, OVERLONG, WEATHER, Place, user
from serving import Server

GREEDY = {"model": "claude-any", "max_tokens": 60, "extra_body": {"temperature": 0}}


@pytest.fixture
def client(chat_server: Server) -> anthropic.Anthropic:
    return anthropic.Anthropic(
        base_url=chat_server.url, api_key="any", max_retries=0, _strict_response_validation=True
    )


def prompt_tokens(message) -> int:
    usage = message.usage
    return usage.input_tokens + usage.cache_read_input_tokens + usage.cache_creation_input_tokens


def test_models(client):
    model = client.models.list().data[0]
    assert (model.id, model.max_input_tokens) == ("smollm2", 1024)


def test_messages_stream_what_they_say_whole_and_reuse_it(client):
    def system(billing):
        return [
            {"type": "text", "text": f"x-anthropic-billing-header: cch={billing};"},
            {"type": "text", "text": "Be brief.", "cache_control": {"type": "ephemeral"}},
        ]

    messages = [user(CAPITAL)]
    whole = client.messages.create(**GREEDY, system=system(1), messages=messages)
    assert whole.stop_reason == "end_turn" and "Paris" in whole.content[0].text
    counted = client.messages.count_tokens(model="m", system=system(2), messages=messages)
    assert counted.input_tokens == prompt_tokens(whole)
    with client.messages.stream(**GREEDY, system=system(3), messages=messages) as stream:
        assert "".join(stream.text_stream) == whole.content[0].text
        assert prompt_tokens(stream.get_final_message()) == counted.input_tokens

    messages += [{"role": "assistant", "content": whole.content}, user("And of Italy?")]
    second = client.beta.messages.create(**GREEDY, system=system(4), messages=messages)
    assert second.usage.cache_read_input_tokens >= counted.input_tokens


def test_messages_go_on_from_a_prefix_and_stop_at_a_string(client):
    messages = [user("Count to ten."), {"role": "assistant", "content": "1, 2, 3,"}]
    reply = client.messages.create(**GREEDY, messages=messages, stop_sequences=[", 6"])
    assert reply.content[0].text == " 4, 5"
    assert (reply.stop_reason, reply.stop_sequence) == ("stop_sequence", ", 6")


def test_messages_call_a_tool_and_take_its_result(client):
    request = {**GREEDY, "tools": [{"name": "weather", "input_schema": Place.model_json_schema()}]}
    messages = [user(WEATHER)]
    choice = {"type": "any", "disable_parallel_tool_use": True}
    with client.messages.stream(**request, messages=messages, tool_choice=choice) as stream:
        called = stream.get_final_message()
    (call,) = called.content
    assert (called.stop_reason, call.name) == ("tool_use", "weather")
    Place.model_validate(call.input)
    whole = client.messages.create(**request, messages=messages, tool_choice=choice)
    assert whole.content[0].input == call.input

    messages += [
        {"role": "assistant", "content": called.content},
        {"role": "user", "content": [{"type": "tool_result", "tool_use_id": call.id}]},
        {"role": "system", "content": "The tool said nothing."},
    ]
    reply = client.messages.create(**{**request, "max_tokens": 2}, messages=messages)
    assert reply.stop_reason == "max_tokens"
    assert reply.usage.cache_read_input_tokens > reply.usage.input_tokens


def test_messages_meet_a_schema(client):
    reply = client.messages.parse(**GREEDY, messages=[user(CAPITAL)], output_format=Place)
    assert isinstance(reply.parsed_output, Place)


def test_errors(client):
    tokens = client.messages.count_tokens(model="m", messages=[user(OVERLONG)]).input_tokens
    with pytest.raises(anthropic.BadRequestError) as caught:
        client.messages.create(**GREEDY, messages=[user(OVERLONG)], stream=True)
    assert caught.value.body["error"] == {
        "type": "invalid_request_error",
        "message": f"prompt is too long: {tokens} tokens > 1024 maximum",
    }
    image = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": ""}}
    with pytest.raises(anthropic.BadRequestError, match="image"):
        client.messages.create(**GREEDY, messages=[{"role": "user", "content": [image]}])
    with pytest.raises(anthropic.NotFoundError, match="not_found_error"):
        client.messages.batches.list()
