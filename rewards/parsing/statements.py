r"""The places where a reply states an answer: <answer> tags, \boxed{}, labels, and its closing sentence."""

import re
from typing import NamedTuple

from liftrl.rewards.parsing.notation import LONGEST_ANSWER
from liftrl.rewards.parsing.prose import values_in
from liftrl.rewards.records import Range

_MOST_STATEMENTS = 64  # Counted from the end. A reply with more is in a loop.

_ANSWER_TAG = re.compile(r"<(/?)(?:(?:final_)?answer|(?-i:SOLUTION))>|<\|(?:begin|(end))_of_box\|>", re.I)
_BOX = re.compile(r"\\(?:boxed|fbox)")
_BOX_OR_BRACE = re.compile(r"(\\(?:boxed|fbox) ?\{)|\\boxed ([^\s${}]{1,40})|\\.|[{}]", re.S)
_DENIAL = re.compile(
    r"(?:(?:\bnot|\bcannot|n['’]t|\bnever)(?: be| equal(?: to)?)?|\\neq?|≠|不是|不等于"
    r"|\b(?:nicht|kein|keine|pas|niet|inte|ikke|no es|non è|não é|não|nie jest|не)(?: gleich| égale? à| равно| равен)?)"
    r" ?[$\\(*]{0,3}\Z"
)
# What changes a box's value from outside, as in -\boxed{7}, \frac{\boxed{7}}{2} or \boxed{7}^2.
_BEFORE_BOX = re.compile(
    r"(?:(?<![\w)}-])(?<![\d)}] )[-−]\\?\$?|(?<=[$=(])(?<![\w}]\$) ?- |\bnegative \$?)?"
    r"(?P<brace>\\sqrt\{|\\d?frac\{(?:\w+\}\{)?)?(?:\d+/)?\Z"
)
_AFTER_BOX = re.compile(r"(?:\^(?:\d|\{\d+\})|/\d+)?(?P<brace>\}(?:\{\w+\})?)?")

_LABEL = re.compile(
    r"\b(?:(?:final_)?answer|(?:correct|best|right) (?:option|choice))(?: choice| option)?"
    r"(?:(?: to (?:the|this|your) \w{1,12})?[*_]{0,2} (?:is|would be|should be|must be|will be|remains)\b"
    r"(?:,? (?:therefore|thus|then|hence|indeed|in fact|actually|still|(?:most |almost |very )?"
    r"(?:simp|clear|definite|certain|sure|obvious|evident|undoubted|probab|like|presumab)ly)\b,?){0,2}[ *]{0,3}:?"
    r"|[ *_}\"]{0,3}[:：]|(?:(?<=final answer)|(?<=[#*] answer)|(?<=\*answer))[ *]{0,3}(?=\r?\n))"
    r"|答案[是为]?[:：]?"
    # GSM8K's marker is also a Markdown heading, but a heading is not a bare number and has text below it.
    r"|(?<!#)####(?!#)(?= ?[^\n]{1,80}+\s*+(?:\Z|####)| ?[-$\d.,/%]{1,40}+ ?\r?\n)"
    r"|(?<=\n)(?-i:A):(?= [^\n]{1,80}+\s*+\Z)"
    r"|\bguess\*{0,2}:(?=[^\n]{1,80}+\s*?(?:\f|\Z))"  # Last, or before a confidence. Earlier, it is working.
    r"|\b(?:solution|moves)\*{0,2}:(?=[\s*`]{0,4}(?-i:[A-Z]){1,3}[-+<>^v]\d)",
    re.I,
)
_DISBELIEF = r"(?:(?:\bnot|n['’]t) (?:think|believe)|\bI doubt)"
_SUPPOSED = re.compile(
    rf"(?:\b(?:if|whether|suppose|assume|assuming|unless)|{_DISBELIEF})(?: that)? (?:the|my|our) (?:\w+ )?\Z", re.I
)
_REMARK = re.compile(
    r"not (?!enough|sufficient|determin)|as follows|the following|confirmed|verified|(?:(?:in)?correct|wrong)\W*$"
    r"|(?:also |indeed )?(?:(?:in)?correct|right|wrong|consistent|reasonable|valid) (?:because|since|as|and|with|by)\b"
)
_PADDING = re.compile(r"(?:[\s:]|[*_]{1,3}(?=[\s:]))*+")
_ENCLOSED = re.compile(
    r'\\\[.*?\\\]|\$\$.*?\$\$|```\w*\n(?P<inner>.*?)```|"[^"\n]*"(?=\s*+(?:[,}.]|$))'
    r'|(?:(?<=":)|(?<=": ))[-+.\w]++(?=\s*+(?:\}|,\s*+"))',  # A bare value in JSON.
    re.S,
)
_LEADS_INTO_LABEL = re.compile(r"[^\d\n]{0,40}\b(?:the|my|our|final|correct)\W{0,3}", re.I)
_STATEMENT_END = re.compile(
    r"\n|(?<!\b[A-Z])(?<!\b[ap]\.m)(?<!\b(?:St|Mr|Dr|Mt|Rs|sq|vs))(?<!Mrs)\.(?=[*\"]{0,2}(?:\s|$))|。"
    r"|[?!](?=\*{0,2}(?: [A-Z]| ?\n| ?$))"
    # After a capital, a full stop may end an initial or an option's letter, unless a new sentence plainly follows.
    r"|(?<=\b[A-Z])\.(?=\*{0,2}(?: ?\n| ?$"
    r"| (?:Option|Choice|This|That|It|The other|Because|But|However|Or|Wait|Hmm|Actually"
    r"|No|Though|Although|Sorry|Oops)\b))"
    r"|[,;]? \(?(?:since|because)\b"
    r"|[,;] (?:as|which|so|where|not|and (?:I|it|this|that|\w+ (?:is|are)))\b| \((?:not|which|i\.e)\b"
)

_SENTENCE_START = re.compile(r"(?<!\b[A-Z])[.!?][*\"]{0,2} +(?=[A-Z*])|\n")
_FAREWELL = re.compile(r"(?:Let me know|(?:I )?[Hh]ope (?:this|that)|Feel free|If you have any)\b[^\n]*\s*\Z")
_OPTION_LINE = re.compile(r"\W{0,3}[A-J][).:] ")
_OPTION = re.compile(
    r"(?:\b(?:[Oo]ption|[Cc]hoice|choose|pick|select|go with) [*(]{0,3}([A-J])\b|(?<![\w\\])\(([A-J])\)"
    r"|\*\*([A-J])[*).]|\b([A-J])(?=(?: n?or [A-J])? is (?:the )?(?:correct|right|best|answer)))"
)
_REJECTION = re.compile(r"\b(?:not|nor|wrong|incorrect|fails)\b|n['’]t\b")
_ELIMINATED = re.compile(
    r"\b(?:rules? out|eliminates?|excludes?) (?:option |choice )?\W{0,3}[A-J]\b"
    r"|\b[A-J]\W{0,3} (?:is|can be) (?:ruled out|eliminated|excluded)"
)
# In "No, it has no factors", the second "no" is not a second verdict.
YES_OR_NO = re.compile(
    r"(?is)\W{0,3}(yes|no|true|false)\W{0,2}(?:[,.:;!]| [-–—])\s"
    r"(?!.*\b(?:yes|no(?! (?!it\b|I\b)\w)|wait|actually|maybe|or (?:not|no|true|false)\b|(?:true|false)\W*$)\b)"
)
_ASKS_FOR_A_VALUE = re.compile(r"\b(?:How|What|Which|Who|Where|When|Find|Compute|Calculate|how m(?:any|uch))\b")
_NAMED = re.compile(
    r"\*\*([^*]{1,80})(?:\*\*|$)|\b(?:is|are|was|were|be|[Ii]t['’]s):? (?!not\b|.*\*\*)((?:\S+ ){0,3}\S+)$"
)
_PLAIN_WORD = re.compile(r"(?<![\\\w])[^\W\d]{2,}")
_NO_ANSWER = re.compile(r"^(?:I|Let|Let's|We|Sorry|Hmm|Okay)\b|\b(?:is|are|the|of|to|with|and|that|we|then)$")


class Statement(NamedTuple):
    """An answer, where a reply gives it."""

    text: str
    range: Range
    start: int  # Where its tag, box, label or sentence begins.


def statement(text: str, span: Range, start: int) -> Statement:
    """The answer in a span, without the spaces and Markdown bold around it."""
    part = text[span[0] : span[1]]
    body = part.strip().removeprefix("**").removesuffix("**").strip()
    begin = span[0] + part.find(body)
    return Statement(body, (begin, begin + len(body)), start)


def tagged(reply: str) -> list[Statement]:
    """What stands between answer tags, even if that is nothing."""
    places, opened = [], None
    for tag in _ANSWER_TAG.finditer(reply):
        if not (tag[1] or tag[2]):
            opened = tag
        elif opened:
            places.append(((opened.end(), tag.start()), opened.start()))
            opened = None
    # A stop string removes the closing tag. Prose after an opening tag only mentions it.
    if opened and (rest := reply[opened.end() :].strip()) and "\n" not in rest and not rest.startswith("tag"):
        places.append(((opened.end(), len(reply)), opened.start()))
    return [statement(reply, *place) for place in places[-_MOST_STATEMENTS:]]


def boxed(text: str) -> list[Statement]:
    """The outermost boxes that are closed, not empty and not denied."""
    first = _BOX.search(text)
    if first is None:
        return []
    places: list[tuple[Range, int]] = []
    open_braces: list[re.Match[str]] = []
    for token in _BOX_OR_BRACE.finditer(text, first.start()):
        if token[2]:
            places.append(((token.start(2), token.start(2) + len(token[2].rstrip(".,"))), token.start()))
        elif token[1] or token[0] == "{":
            open_braces.append(token)
        elif token[0] == "}" and open_braces and (opened := open_braces.pop())[1]:
            while places and places[-1][1] > opened.start():
                places.pop()
            places.append(((opened.end(), token.start()), opened.start()))
    boxes = (statement(text, *place) for place in places[-_MOST_STATEMENTS:])
    kept = (box for box in boxes if box.text and not _DENIAL.search(text, max(0, box.start - 24), box.start))
    return [_with_surroundings(text, box) for box in kept]


def _with_surroundings(text: str, box: Statement) -> Statement:
    end = text.find("}", box.range[1], box.range[1] + 4) + 1 or box.range[1]
    before = _BEFORE_BOX.search(text, max(0, box.start - 24), box.start)
    after = _AFTER_BOX.match(text, end)
    assert before and after  # Both match the empty string.
    stop = after.start("brace") if after["brace"] and not before["brace"] else after.end()
    return statement(text, (before.start(), stop), before.start()) if before[0] or stop > end else box


def labelled(text: str, start: int = 0) -> list[Statement]:
    """What follows "The answer is", "Answer:", "####" and the like, up to the end of the clause."""
    labels = list(_LABEL.finditer(text, start))[-_MOST_STATEMENTS:]
    limits = [*(label.start() for label in labels[1:]), len(text)]
    found = (_after_label(text, label, limit) for label, limit in zip(labels, limits, strict=False))
    return [answer for answer in found if answer and answer.text and not _REMARK.match(answer.text)]


def _after_label(text: str, label: re.Match[str], limit: int) -> Statement | None:
    if _SUPPOSED.search(text, max(0, label.start() - 40), label.start()):
        return None
    padding = _PADDING.match(text, label.end(), limit)
    begin = padding.end() if padding else label.end()
    if enclosed := _ENCLOSED.match(text, begin, min(limit, begin + LONGEST_ANSWER)):
        return statement(text, enclosed.span("inner" if enclosed["inner"] else 0), label.start())
    stop = _STATEMENT_END.search(text, begin, limit)
    end = stop.start() if stop else limit
    answer = statement(text, (begin, end), label.start())
    if not stop and limit < len(text) and _LEADS_INTO_LABEL.fullmatch(answer.text):
        return None  # "Final Answer: The final answer is 7" is one statement.
    if answer.text.endswith(":") and (below := closing(text[end:limit])):  # "The total is:", then a new line.
        return statement(text, (end + below[0].range[0], end + below[-1].range[1]), label.start())
    return None if _BOX.search(answer.text) else answer  # That box is empty or cut off.


def closing(reply: str, prompt: str = "") -> list[Statement]:
    """What the last sentence concludes, for a reply that marks no answer. One that breaks off concludes nothing."""
    start, end = _last_sentence(reply)
    verdict = YES_OR_NO.match(reply.strip()) if len(reply) <= LONGEST_ANSWER else None
    if verdict and not _ASKS_FOR_A_VALUE.search(prompt[-200:]):
        offset = len(reply) - len(reply.lstrip())
        return [statement(reply, (offset + verdict.start(1), offset + verdict.end(1)), offset)]
    places = _conclusions(reply[start:end], prompt, alone=not reply[:start].strip())
    found = (statement(reply, (start + begin, start + stop), start) for begin, stop in places)
    return [answer for answer in found if answer.text]


def _last_sentence(reply: str) -> Range:
    farewell = _FAREWELL.search(reply, max(0, len(reply.rstrip()) - 200))
    end = len(reply[: farewell.start() if farewell else None].rstrip())
    floor = max(0, end - LONGEST_ANSWER)
    for closer, opener in (("\\]", "\\["), ("$$", "$$")):
        if reply.endswith(closer, 0, end) and (at := reply.rfind(opener, floor, end - 2)) >= 0:
            return at, end
    starts = [found.end() for found in _SENTENCE_START.finditer(reply, floor, end)]
    return starts[-1] if starts else end if floor else 0, end


def _conclusions(sentence: str, prompt: str, alone: bool) -> list[Range]:
    body = sentence.rstrip(".!。* ")
    if not body or body.endswith(("?", ":", ",")) or sentence.endswith("...") or _BOX.search(body):
        return []
    if re.search(_DISBELIEF, body):
        return []
    if _OPTION_LINE.match(body):  # After other text, it may be the last of a list of options.
        return [(0, len(body))] if alone else []
    if options := [option.span(option.lastindex or 0) for option in _OPTION.finditer(sentence)]:
        out = [found.span() for found in _ELIMINATED.finditer(sentence)]
        kept = [option for option in options if not any(start <= option[0] < end for start, end in out)]
        return [] if _REJECTION.search(body) else kept
    words, named = len(_PLAIN_WORD.findall(body)), _NAMED.search(body)
    if words == 0 or (alone and words <= 4 and not named and not _NO_ANSWER.search(body) and "=" not in body):
        return [(0, len(body))]
    if values := values_in(body, prompt):
        finished = body != sentence or len(body[values[-1][1] :].split()) <= 1
        return values if finished else []
    if not named or _NO_ANSWER.search(body[named.start() + 2 :]) or re.match(r"\W*\d", named[1] or ""):
        return []  # A number in bold that is not among the values was denied.
    return [named.span(named.lastindex or 0)]
