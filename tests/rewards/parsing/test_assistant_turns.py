from liftrl.rewards.parsing.messages import assistant_turns, completion_text


def test_only_the_models_own_text_is_in_its_turns():
    call, result = {"type": "tool_use", "input": {}}, {"type": "tool_result", "text": "The answer is 7."}
    episode = [
        {"role": "assistant", "content": [{"type": "thinking", "thinking": "Look it up."}, call]},
        {"role": "user", "content": [result]},
        {"role": "assistant", "content": None, "tool_calls": [{"function": {"name": "add"}}]},
        {"role": "tool", "content": "36"},
        {"role": "assistant", "content": [call, result, {"type": "text", "text": "36."}]},
    ]
    assert assistant_turns(episode) == ["<think>Look it up.</think>", "", "36."]
    assert completion_text(episode) == "<think>Look it up.</think>\n\n36."
    assert assistant_turns("36.") == ["36."]
