"""How servers differ: in the fields that they take, and in how slowly they answer."""

import gzip
import json
import socket
import threading
from contextlib import contextmanager, suppress

import pytest
from judge_server import error, findings, judge_server, user_text

from liftrl.rewards.judge import Judge, JudgeConfig, JudgeError
from liftrl.rewards.judge.client import NEUTRAL_SAMPLING
from liftrl.rewards.records import Trace

TRACES = [Trace(f"The temperature must be {number}.") for number in range(3)]


def judge(url, **settings):
    return Judge(JudgeConfig("m", url, cache_dir=None, concurrency=1, max_tokens=77, **settings))


@contextmanager
def raw_server(write):
    """`write(connection, done)` answers each request with bytes of its own. Yields the URL and the connections."""
    done, connections = threading.Event(), []

    def answer(connection):
        with connection, suppress(OSError):
            connection.recv(2**20)
            write(connection, done)
            done.wait()

    def accept():
        with suppress(OSError):
            while True:
                connections.append(listener.accept()[0])
                threading.Thread(target=answer, args=(connections[-1],), daemon=True).start()

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=accept, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}/v1", connections
        finally:
            done.set()


@pytest.mark.slow
@pytest.mark.parametrize("head", [b"Content-Length: 999999\r\n\r\n", b"X-Wait:"], ids=["body", "headers"])
def test_a_reply_that_drips_for_ever_times_out_and_is_retried(head):
    def drip(connection, done):
        connection.sendall(b"HTTP/1.1 200 OK\r\n" + head)
        while not done.wait(0.02):
            connection.sendall(b" ")

    with raw_server(drip) as (url, connections), pytest.raises(JudgeError, match="no reply came in 1 s"):
        judge(url, timeout=1, max_retries=1).label(TRACES[:1])
    assert len(connections) == 2


def test_a_compressed_reply_in_chunks_is_read():
    schema = {"response_format": {"json_schema": {"schema": {"properties": ["knowledge_alignment"]}}}}
    body = gzip.compress(findings(schema, knowledge_alignment="The")[2].encode())
    head = b"HTTP/1.1 200 OK\r\nContent-Encoding: gzip\r\nTransfer-Encoding: chunked\r\n\r\n"
    chunks = b"".join(b"%x\r\n%s\r\n" % (len(part), part) for part in (body[:9], body[9:], b""))
    with raw_server(lambda connection, _: connection.sendall(head + chunks)) as (url, _):
        assert judge(url).knowledge_alignment(TRACES[:1]) == [True]


@pytest.mark.parametrize(
    ("reads", "refuses", "status", "refusals"),
    [
        ("max_tokens", None, None, 0),
        ("max_completion_tokens", "max_tokens", 400, 1),
        ("max_tokens", "max_completion_tokens", 422, 2),
    ],
    ids=["ignores the new name", "refuses the old name", "refuses the new name"],
)
def test_the_token_limit_reaches_a_server_under_the_name_that_it_reads(reads, refuses, status, refusals):
    def respond(request):
        return error(status, f"Unsupported parameter: '{refuses}'.") if refuses in request else findings(request)

    with judge_server(respond) as server:
        assert judge(server.url).knowledge_alignment(TRACES) == [False] * 3
    assert [request[reads] for request in server.requests[refusals:]] == [77] * 3


@pytest.mark.parametrize(
    "said",
    [
        "Unsupported value: 'temperature' does not support 0.0 with this model. Only the default (1) is supported.",
        "Unsupported parameter: 'temperature' is not supported with this model.",
        "`temperature` may only be set to 1 when thinking is enabled.",
    ],
)
def test_a_model_that_refuses_the_temperature_stops_the_batch_with_the_setting_to_change(said):
    with judge_server(lambda request: error(400, said) if "temperature" in request else findings(request)) as server:
        with pytest.raises(JudgeError, match=r"judge\.temperature to null"):
            judge(server.url).label(TRACES)
        assert len(server.requests) == 1
        assert judge(server.url, temperature=None).knowledge_alignment(TRACES) == [False] * 3


def test_a_refusal_that_quotes_a_trace_about_temperature_fails_that_trace_alone():
    def respond(request):
        return error(400, f"Too long: {TRACES[0].text}") if TRACES[0].text in str(request) else findings(request)

    with judge_server(respond) as server:
        assert judge(server.url).knowledge_alignment(TRACES) == [None, False, False]


def test_the_judge_sets_its_own_sampling_and_extra_body_outranks_it():
    with judge_server() as server:
        judge(server.url, extra_body={"top_k": 5}).label(TRACES[:1])
    (sent,) = server.requests
    assert (sent["repetition_penalty"], sent["presence_penalty"], sent["top_p"], sent["top_k"]) == (1, 0, 1, 5)


@pytest.mark.parametrize(
    "refusal",
    [
        lambda names: f"Unknown parameter: '{names[0]}'.",
        lambda names: f"Unrecognized request arguments supplied: {', '.join(names)}",
        lambda names: f"Argument not supported on this model: {names[0].title().replace('_', '')}",
    ],
)
def test_sampling_fields_that_a_server_refuses_are_dropped_once(refusal):
    def respond(request):
        unknown = [name for name in NEUTRAL_SAMPLING if name in request and name != "top_p"]
        return error(400, refusal(unknown)) if unknown else findings(request)

    with judge_server(respond) as server:
        strict = judge(server.url)
        assert strict.knowledge_alignment(TRACES) == [False] * 3
        server.requests.clear()
        strict.label(TRACES)
    assert [request["top_p"] for request in server.requests] == [1] * 3


def counting(kept, fingerprint):
    """A server with a token for each word, which reports the `kept(tokens)` that it did not drop."""

    def respond(request):
        status, headers, body = findings(request)
        reply = json.loads(body) | {"system_fingerprint": fingerprint}
        reply["usage"]["prompt_tokens"] = kept(len(f"{request['messages'][0]['content']} {user_text(request)}".split()))
        return status, headers, json.dumps(reply)

    return respond


@pytest.mark.parametrize(
    ("kept", "fingerprint"),
    [
        (lambda tokens: min(tokens, 2000), "fp_ollama"),
        (lambda tokens: tokens if tokens < 2000 else 1002, "fp_ollama"),
        (lambda tokens: min(tokens, 2048), None),
    ],
    ids=["cut to the context", "cut to half of it", "behind a proxy"],
)
def test_a_prompt_that_the_server_truncates_in_silence_is_a_failure(kept, fingerprint):
    traces = [Trace("so " * words) for words in (10, 1700, 2000, 9000)]
    with judge_server(counting(kept, fingerprint)) as server:
        ollama = judge(server.url)
        assert ollama.knowledge_alignment(traces) == [False, False, None, None]
    assert ollama.usage.failures == {"truncated": 2} and "OLLAMA_CONTEXT_LENGTH" in ollama.last_error


def test_a_prompt_that_fits_but_leaves_no_room_for_the_reply_is_a_failure():
    trace = Trace("so " * 500)
    with judge_server(counting(lambda tokens: tokens, None)) as server:
        measured = judge(server.url)
        measured.knowledge_alignment([trace])
        for room, label in ((6, None), (7, False)):  # The reply has 7 tokens.
            server.respond = counting(lambda n, room=room: min(n, measured.usage.prompt_tokens + room), "fp_ollama")
            assert judge(server.url).knowledge_alignment([trace]) == [label]


def test_a_server_that_refuses_unknown_fields_without_naming_them_is_asked_without():
    with judge_server(lambda request: error(400, "Invalid request") if "min_p" in request else findings(request)) as s:
        Judge(JudgeConfig(model="m", base_url=s.url, cache_dir=None)).check()
    assert s.requests[-1]["top_p"] == 1
