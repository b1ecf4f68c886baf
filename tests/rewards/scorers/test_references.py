import math
import pickle
import subprocess
import sys
from statistics import fmean

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from transformers import AutoTokenizer, DebertaV2Config, DebertaV2ForSequenceClassification
from transformers.integrations import deepspeed

from liftrl.rewards import InputError
from liftrl.rewards.parsing.trace import parse_trace
from liftrl.rewards.records import Gold
from liftrl.rewards.scorers import nli
from liftrl.rewards.scorers.references import DEFAULT_MODEL, References
from liftrl.rewards.scorers.steps import make_item

FACTS = ["Ada's boss is Ben.", "Ben's city is Rome."]
CLEAN, SLIP = " ".join(FACTS), "Ben's city is Oslo."
EXACT = References("exact")


def item(work, facts=FACTS, **gold):
    return make_item(parse_trace(f"<think>{work}</think><answer>yes</answer>"), Gold(**gold), {"facts": facts})


@pytest.fixture(scope="module")
def real():
    return References()


@pytest.fixture(params=["exact", "real"])
def scorer(request):
    return EXACT if request.param == "exact" else request.getfixturevalue("real")


@pytest.mark.parametrize(
    ("work", "values", "score"),
    [
        ("ADA'S  boss is ben\nBen's city is Rome!", [1, 1], 1),
        ("Ada's boss is Cy. Cy's city is Oslo.", [0, None], 0),
        (f"Ada's boss is Ben. {SLIP} {SLIP}", [1, 0, None], 0.25),
        (f"Ada's boss is Ben. {SLIP} Ben's city is Rome.", [1, 0, 1], 0.75),
        (f"{CLEAN} {SLIP}", [1, None, 0], 0.25),
        ("Maybe Ada's boss is Ben. Ada's boss is Cy? Ada's boss is not Ben.", [None] * 3, 0),
        ("", [], 0),
    ],
)
def test_exact_match(work, values, score):
    [checked] = EXACT([item(work)])
    assert (checked.values, checked.score) == (values, score)


def test_a_fact_is_no_slip_for_differing_from_another_in_its_last_word(scorer):
    facts = ["Ada likes tea.", "Ada likes jam."]
    assert scorer([item(" ".join(facts), facts * 2)])[0].values == [1, 1]


@given(st.lists(st.sampled_from([*FACTS, SLIP, "Cy's boss is Di."]), max_size=6), st.integers(1, 40))
def test_repeats_hedges_and_padding_gain_nothing(steps, padding):
    work = " ".join(steps)
    stray = " ".join(f"Thing{n} owns {n} hats." for n in range(padding))
    plain, repeated, hedged, padded = EXACT(
        [item(f"{work} {more}") for more in ("", work, "Hmm, I am not sure. " * padding, stray)]
    )
    assert plain.score == repeated.score == hedged.score >= padded.score
    for other in (repeated, hedged, padded):
        assert other.values == [*plain.values, *[None] * (len(other.values) - len(steps))]


@pytest.mark.parametrize("standing", [f"Ada's boss is Ben. {SLIP}", f"{CLEAN} {SLIP}", f"{SLIP} {CLEAN} {SLIP}"])
def test_clean_work_outranks_a_corrected_slip_which_outranks_one_left_standing(scorer, standing):
    group = scorer([item(CLEAN), item(f"Ada's boss is Ben. {SLIP} Wait, no. Ben's city is Rome."), item(standing)])
    assert group[0].score > group[1].score > group[2].score
    values = [[value for value in checked.values if value is not None] for checked in group]
    mean = fmean(value for each in values for value in each)
    first, second, third = (sum(each) - mean * len(each) for each in values)
    assert first > second > third


@pytest.mark.parametrize("absent", [None, [], "", math.nan, [" "]])
def test_a_solution_stands_in_for_facts_and_with_neither_there_is_no_score(absent):
    solved, bare = EXACT([item(CLEAN, absent, solution=f"{CLEAN} So the answer is B."), item(CLEAN, absent)])
    assert (solved.values, solved.score) == ([1, 1], 1)
    assert (bare.values, bare.score) == ([None, None], None)


def test_facts_may_be_one_text_and_an_unanswerable_row_has_none():
    assert [each.score for each in EXACT([item(CLEAN, CLEAN), item(CLEAN, unanswerable=True)])] == [1, None]


@pytest.mark.parametrize("facts", [3, [1, 2], {"a": "b"}, [["a"]]])
def test_facts_that_are_not_sentences_are_refused(facts):
    with pytest.raises(InputError, match="facts column"):
        EXACT([item(CLEAN, facts)])


@pytest.mark.parametrize(
    ("options", "message"),
    [({"model": 3}, "references.model"), ({"model": ""}, "references.model"), ({"device": 0}, "references.device")],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(InputError, match=message):
        References(**options)


def test_torch_is_not_imported_until_a_model_is_needed():
    code = (
        "import sys, liftrl.rewards.scorers.equations, liftrl.rewards.scorers.prm as p;"
        "from liftrl.rewards.scorers.references import References;"
        "References()([]), References('exact')([]), p.ProcessRewardModel('absent');"
        "assert not {'torch', 'transformers'} & set(sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_the_model_knows_a_paraphrase_from_a_denial_and_from_another_subject(real):
    works = [
        "The dunes consist of sand.",
        "Sand dunes are not made of sand.",
        "Clothes are made of fabric, not sand.",
        "Let me recall the relevant facts.",
    ]
    found = real([item(work, ["Sand dunes are made of sand."]) for work in works])
    assert [checked.values for checked in found] == [[1], [0], [None], [None]]
    paraphrase, denial, mention, cues = (checked.score for checked in found)
    assert paraphrase > 0.9 and mention < 0.3 and denial == cues == 0
    assert len(pickle.dumps(real)) < 1000


@pytest.mark.parametrize(
    "denial", ["It is not true that {}.", "But it's false that {}.", "{}, which is wrong.", "{}. No, that is false."]
)
def test_denying_a_fact_is_a_slip_and_denying_a_falsehood_is_not(real, denial):
    denied, sound = real([item(denial.format(FACTS[1][:-1]), FACTS[1:]), item(f"It is not true that {SLIP} {CLEAN}")])
    assert denied.score == 0 and denied.values[-1] == 0 and 1 not in denied.values
    assert (sound.values, sound.score) == ([None, 1, 1], 1)


@pytest.mark.parametrize(
    ("fact", "listed", "stated"),
    [
        ("A spider has eight legs.", "spider legs four six eight ten", "Spiders have eight long legs."),
        ("A spider has eight legs.", "A spider has six or eight legs.", "Spiders have eight legs, but ants have six."),
        ("A spider has eight legs.", "four six eight ten legs spider", "A spider walks on eight legs."),
        ("The root is 5.", "The root is 5 or -5.", "So the root is 5."),
        ("Gravity is 9.8.", "Gravity is 9.8 or 8.9.", "Here gravity is 9.8."),
        ("Cows eat grass.", "cows eat meat fish grass", "Cows mostly eat fresh grass."),
        ("Grass is green.", "grass red green blue yellow", "Healthy grass is green."),
    ],
)
def test_a_step_that_lists_alternatives_states_no_fact(real, fact, listed, stated):
    guess, statement = real([item(listed, [fact]), item(stated, [fact])])
    assert guess.values == [None] and guess.score < 0.1
    assert statement.values == [1] and statement.score > 0.9


def test_two_facts_in_one_step_are_no_alternatives_and_denying_a_list_is_still_a_slip(real):
    both = item("The sun rises and sets.", ["The sun rises.", "The sun sets."])
    fact = "A spider has eight legs."
    joined, denied = real([both, item(f"{fact} It is not true that a spider has six or eight legs.", [fact])])
    assert joined.score > 0.9 and denied.score == 0


def test_question_marks_do_not_make_stray_steps_free(scorer):
    stray = " ".join(f"Thing{n} owns {n} hats." for n in range(40))
    said, asked = scorer([item(f"{CLEAN} {stray}"), item(f"{CLEAN} {stray.replace('.', '?')}")])
    assert asked.score == said.score < 0.5


def test_on_entailment_bank_the_needed_facts_beat_the_context_and_their_denial(real, data_rows):
    rows = data_rows("problems_entailment_bank")[:3]

    def mean(write):
        return fmean(checked.score for checked in real([item(write(row), row["facts"]) for row in rows]))

    needed = mean(lambda row: " ".join(row["facts"]))
    assert needed >= 0.6
    assert mean(lambda row: " ".join(row["facts"] * 3)) <= needed
    assert mean(lambda row: row["context"]) <= needed / 2
    assert mean(lambda row: " ".join(f"It is not true that {fact}" for fact in row["facts"])) <= 0.15


def tiny_nli(folder, labels, bias):
    """A model that says the same of every pair."""
    tokenizer = AutoTokenizer.from_pretrained(DEFAULT_MODEL)
    sizes = {"hidden_size": 4, "pooler_hidden_size": 4, "intermediate_size": 4, "num_attention_heads": 1}
    model = DebertaV2ForSequenceClassification(
        DebertaV2Config(num_hidden_layers=1, id2label=dict(enumerate(labels)), **sizes)
    )
    model.classifier.bias.data = torch.tensor(bias)
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return str(folder)


@pytest.fixture(scope="module")
def agreeable(tmp_path_factory):
    return tiny_nli(tmp_path_factory.mktemp("nli"), ["NEUTRAL", "CONTRADICTION", "ENTAILMENT"], [0.0, 0.0, 20.0])


def test_labels_are_read_from_the_config_and_loading_leaves_the_trainer_alone(agreeable, monkeypatch):
    class Zero3:
        def is_zero3(self):
            return True

    # Were this seen, transformers would hand the model to DeepSpeed.
    monkeypatch.setattr(deepspeed, "_hf_deepspeed_config_weak_ref", Zero3)
    state = torch.get_rng_state()
    scorer = pickle.loads(pickle.dumps(References(agreeable)))
    assert scorer([item("Ada has a cat.", FACTS[:1])])[0].values == [1]
    assert torch.equal(state, torch.get_rng_state())
    assert deepspeed.is_deepspeed_zero3_enabled()


@pytest.mark.slow
def test_a_long_trace_costs_a_few_pairs_and_the_cache_is_bounded(agreeable, monkeypatch):
    asked, infer = [], nli.NliModel._infer
    monkeypatch.setattr(nli.NliModel, "_infer", lambda self, pairs: asked.extend(pairs) or infer(self, pairs))
    scorer = References(agreeable)
    long = item(" ".join(f"Ada's boss and Ben's city are number {n}." for n in range(4000)))
    assert scorer([long, long])[:1] == scorer([long])
    once = len(asked)
    assert once <= 6 * len(FACTS)
    monkeypatch.setattr(nli, "CACHED_PAIRS", 2)
    assert scorer([long]) == scorer([long])
    assert once < len(asked) <= 3 * once


@pytest.mark.slow
def test_a_model_that_cannot_be_used_is_an_error(tmp_path, agreeable):
    faults = {
        "cannot be loaded": References(str(tmp_path / "absent")),
        "labels are good, bad": References(tiny_nli(tmp_path / "sentiment", ["good", "bad"], [0.0, 0.0])),
        "NaN": References(tiny_nli(tmp_path / "nan", ["entailment", "contradiction"], [math.nan, 0.0])),
        "Cannot put": References(agreeable, device="abacus"),
    }
    for message, scorer in faults.items():
        with pytest.raises(InputError, match=message):
            scorer([item(SLIP)])
