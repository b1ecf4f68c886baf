"""Telling a program from an answer. A right program may be written in many ways, so only its tests can grade it."""

import re
from functools import lru_cache

_NAME = r"[A-Za-z_$][\w$]{0,60}"
# Each is searched from the start of a line. A name alone, such as str.upper() or SELECT, is a short answer.
_LINES = (
    # Fences, scripts and patches.
    r"```(?!(?:te?xt|math|latex|tex|plain\w*|markdown)\b)[a-zA-Z][\w+#-]{0,15} *\r?$|#!/|diff --git |@@ -\d",
    r"#include ?[<\"]|<\?php|<(?:!DOCTYPE|html|script)\b|(?:from [\w.]+ import [\w*]|import [\w.]+(?: as \w+|;)?\n)",
    # Definitions.
    rf"(?:[a-z]+ ){{0,4}}(?:def|function|func|fn|fun|sub|proc|void) (?:{_NAME}(?:<[^>\n]{{1,40}}>)?)?[({{]",
    rf"(?:class|struct|impl|module) {_NAME}(?:\([\w., ]*\))?(?::$| ?\{{)|def {_NAME}\n|\((?:defun|defn|define) ",
    rf"{_NAME} (?::: .*->|<- \w)|(?:const|let|var|val) (?:mut )?{_NAME}(?:: ?\w+)? = .*(?:=>|;$|\w\w\()",
    r"(?:theorem|lemma) \w.*:= by\b|.{0,80}(?<![\w\\])lambda [a-z_, ]{1,30}: ?\w",
    # Blocks and statements.
    r"[^\\\n]{0,200}\w\w ?\([^\\\n]{0,200}\)[^\\\n{]{0,40}\{(?:\s|return\b)",
    r"(?:for \w[\w, ]* in|while|if|with) [^\n]{1,200}:\r?\n[ \t]+[a-z_]",
    r"return (?:[^\n]{0,200}?(?:[(\[*%=<>+]|\s[-/]\s|\w\.\w)|(?:True|False|None|true|false|\w{1,2});?$)",
    rf"(?:{_NAME} = )?(?:print(?:f|ln!?)?|[\w.]{{0,60}}[a-z]{{2}}[._][a-zA-Z]{{2,30}})\((?!\))[^\n]*\);?$",
    r".{0,80}\w[( ,=]+input\(\)",
    # SQL and shell commands.
    r"(?:SELECT|(?i:select)(?=[^\n]{0,400}[*(_=;]|\s[\w.]+(?:, ?[\w.]+)* from \w+$))\s[^;]{0,400}?\b(?i:from)\s",
    r"(?i:insert into \w+ ?(?:\(|values|select)|update \w+ set \w+ ?=|delete from \w+ where|with \w+ as ?\("
    r"|create (?:table|view|index) \w+ ?(?:\(|as\b|on\b))",
    r"(?:sudo )?(?:find|grep|sed|awk|ls|cat|tar|sort|cut|curl|git|docker|echo|du|rm|wc|xargs) "
    r"(?:[^\n]* )?(?:--?[a-zA-Z]|\| )",
)
_PROGRAM = re.compile(rf"^[ \t]*+(?:{'|'.join(_LINES)})", re.M)
_LONGEST_SEARCHED = 4000


@lru_cache(maxsize=64)  # A group shares its gold answer.
def is_program(text: str) -> bool:
    """Whether a text is source code, in any common language.

    >>> is_program("return sorted(words)[-1]"), is_program("f(x) = 2x + 1")
    (True, False)
    """
    return _PROGRAM.search(text[:_LONGEST_SEARCHED].strip()) is not None
