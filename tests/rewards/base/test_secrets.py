import json
from unittest.mock import patch

import pytest
from hypothesis import given
from hypothesis import strategies as st

from liftrl.rewards.base.errors import InputError
from liftrl.rewards.base.secrets import REDACTED, drop_redacted, hide, hide_in_command, redact, without_secrets

KEY = "Zq8rT2xw"


@pytest.fixture(autouse=True, scope="module")
def forget_secrets():
    """Or other tests' messages would lose whatever these called a secret."""
    with patch("liftrl.rewards.base.secrets._seen", set()):
        yield


@pytest.mark.parametrize(
    ("settings", "left"),
    [
        ({"hub_token": KEY, "max_steps": 2}, {"max_steps": 2}),
        ({"model_init_kwargs": {"token": KEY, "dtype": "auto"}}, {"model_init_kwargs": {"dtype": "auto"}}),
        ({"model_init_kwargs": json.dumps({"token": KEY, "a": 1})}, {"model_init_kwargs": '{"a": 1}'}),
        ({"processor_kwargs": {"use_auth_token": KEY}}, {}),
        ({"extra_body": {"apiKey": KEY, "key": KEY, "openai_key": KEY, "top_k": 1}}, {"extra_body": {"top_k": 1}}),
        ({"extra_headers": {"X-Custom": KEY}, "Authorization": f"Bearer {KEY}", "x-api-key": KEY}, {}),
        ({"auth": ["me", KEY], "db_password": KEY, "client_secret": KEY, "aws_secret_access_key": KEY}, {}),
        ({"providers": [{"name": "a", "api_key": KEY}]}, {"providers": [{"name": "a"}]}),
        ({"url": f"https://me:p@{KEY}@host:8/v1"}, {"url": "https://host:8/v1"}),
        ({"url": f"https://{KEY}@host/v1"}, {"url": "https://host/v1"}),
        ({"url": f"postgres://me:{KEY}@host/db"}, {"url": "postgres://host/db"}),
        ({"url": f"http://host/v1?v=2&api-key={KEY}"}, {"url": "http://host/v1?v=2"}),
        ({"url": f"http://host/a.csv?sig={KEY}&token={KEY}"}, {"url": "http://host/a.csv"}),
        ({"user": f"hf_{KEY * 4}", "other": f"sk-proj-{KEY * 4}"}, {}),
    ],
)
def test_a_secret_is_redacted_and_its_marker_is_never_used(settings, left):
    assert KEY not in json.dumps(redact(settings))
    assert without_secrets(settings) == drop_redacted(json.loads(json.dumps(redact(settings)))) == left


def test_harmless_settings_are_left_as_they_are():
    settings = {
        "max_tokens": 5,
        "eos_token": "END",
        "pad_token_id": 0,
        "fake_image_token": "<image>",
        "global_token": "<global>",
        "additional_special_tokens": ["a"],
        "token": True,
        "hub_token": None,
        "api_key_env": "OPENAI_API_KEY",
        "answer_key": "gold",
        "tokenizer": "name",
        "author": "me",
        "scorers": {"has_key": {"model": "exact"}},
        "output_dir": "runs/sk-baseline-with-a-rather-long-name",
        "dataset_name": "hf://datasets/me/data@main/train.jsonl?version=2",
        "system_prompt": "The password: is at https://host/?key=1. Answer key: B",
    }
    assert redact(settings) is settings
    assert without_secrets(settings) is settings


@given(
    st.recursive(
        st.text() | st.integers() | st.none(),
        lambda inner: (
            st.lists(inner) | st.dictionaries(st.sampled_from(["token", "url", "headers", "max_tokens"]), inner)
        ),
        max_leaves=6,
    )
)
def test_redacting_twice_changes_nothing_and_leaves_no_marker_to_send(settings):
    assert redact(redact(settings)) == redact(settings)
    assert REDACTED not in json.dumps(without_secrets(settings))


def test_a_command_line_loses_its_secrets_in_every_spelling():
    words = ["--hub-token", "a1", "--model_init_kwargs.token=a1", "--judge.extra_body", "{api_key: a1}", "--scorer"]
    words += ['mine:{"password": "a1"}', "--judge.extra_body.headers.X-Own", "a1", "--url", "http://me:a1@host"]
    plain = ["--max_tokens", "5", "--eos_token", "END", "--dataset_name", "generated:sums"]
    hidden = hide_in_command(words + plain)
    assert "a1" not in " ".join(hidden)
    assert hidden[len(words) :] == plain


def test_a_message_loses_the_secrets_that_it_quotes():
    redact({"api_key": "seen-before"})
    said = "got seen-before from http://me:pw1@host/?key=pw2 with {'password': 'pw3'}. Write one `key: value` a line."
    expected = "got # from http://#@host/?key=# with {'password': '#'}. Write one `key: value` a line."
    assert hide(said) == str(InputError(said)) == expected.replace("#", REDACTED)
