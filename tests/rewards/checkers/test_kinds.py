"""Further cases of each kind in answers_in_the_wild.jsonl, beside near neighbours that get the other verdict."""

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from liftrl.rewards.checkers import check
from liftrl.rewards.checkers.form import is_finished
from liftrl.rewards.parsing.notation import normalise
from liftrl.rewards.parsing.trace import parse_trace
from liftrl.rewards.records import Gold

PLANETS = r"Which is closest to the Sun?\nA. Venus\nB. Mercury\nC. Mars\nD. Earth"

# verdict | prompt | completion | gold. A completion between [ and ] stands in answer tags.
CASES = rf"""
# The question again, and arithmetic left undone
no | What is 7*8-6? | [7 × 8 - 6] | 50
no | What is 17 times itself? | [17^2] | 289
no | What is 7 divided by 8, as a decimal? | [7/8] | 0.875
no | Write 0.75 as a fraction. | [.750] | 3/4
no | Write 0.75 as a fraction. | [75\%] | 3/4
no | What is 0.375 as a fraction? | [0.375] | 3/8
no | Write 45000 in scientific notation. | [45,000] | 4.5\times10^4
no | Complete the square: x^2+6x+5. | [(x+1)(x+5)] | (x+3)^2-4
no | Find \sin 45^\circ. | [\sin(\pi/4)] | \frac{{\sqrt2}}{{2}}
no | Rationalize the denominator of 1/(\sqrt3-1). | [\frac{{2}}{{2\sqrt3-2}}] | \frac{{\sqrt3+1}}{{2}}
yes | Rationalize the denominator of 1/(\sqrt3-1). | [\frac{{\sqrt3}}{{2}}+\frac12] | \frac{{\sqrt3+1}}{{2}}
yes | Simplify 1/(x-1)+1/(x+1). | [\frac{{2x}}{{(x-1)(x+1)}}] | \frac{{2x}}{{x^2-1}}
yes | The area halves. By what factor does the side change? | [\frac{{1}}{{\sqrt2}}] | \frac{{\sqrt2}}{{2}}
yes | A balloon expands. What area does it gain? | [4(4\pi-1)] | 16\pi-4
yes | Heads has chance 0.5. And tails? Express your answer as a fraction or decimal. | [0.5] | \frac12
yes | How many hours does she work? What does she earn? | [80 dollars] | 80
no | What is 7*8-6? | The answer is 56 - 6. | 50
no | What is 7*8-6? | [7*8-6 = 56-6] | 50
no | What is 7*8-6? | [x = 56-6] | 50
no | What is 7*8-6? | [(56 - 6) apples] | 50
no | What is 7*8-6? | So the total is 56 - 6. | 6
no | What is 12*7/2? | [84/2] | 42
no | Add the halves. | [\frac{{1}}{{2}} + \frac{{1}}{{3}}] | 5/6
no | Move (1, 2) by (2, 2). | [(1+2, 2+2)] | (3,4)
no | Evaluate $\log_2 64$. | [\log_2 64] | 6
no | Compute $\dbinom{{8}}{{4}}$. | [\binom{{8}}{{4}}] | 70
no | Simplify $\sqrt{{242}}$. | [sqrt(242)] | 11\sqrt2
no | Simplify 18/24. | [\frac{{18}}{{24}}] | 3/4
no | What is 2^10? | [2**10] | 1024
no | What is 3^2 + 4^2? | [4^2 + 9] | 25
no | Compute $\binom{{9}}{{2}}$. | [\binom{{9}}{{2}} + 0] | 36
no | What is 5!? | [5!] | 120
no | Factor x^2 - 9. | [x^2-9] | (x-3)(x+3)
no | Solve 2x + 1 > 5. | [2x+1>5] | (2,\infty)
no | Write 3/8 as a decimal. | [3/8] | 0.375
yes | What is 7*8-6? | [50 = 7*8-6] | 50
yes | What is 7*8-6? | [7*8-6 = 50] | 50
yes | What is 7*8-6? | [50 (56 - 6)] | 50
yes | Factor 30. | [5 * 3 * 2] | 2 \cdot 3 \cdot 5
yes | Which is larger, 2/3 or 3/5? | [2/3] | \frac23
yes | Is the slope x + 1 or x - 1? | [x+1] | 1+x
yes | One angle is $90^\circ$. Find the opposite one. | [90^\circ] | 90
yes | It goes 90 km/h. How fast is its twin? | [90 km/h] | 90
yes | Let x = -7. Find the least root. | [x = -7] | -7
yes | Simplify 11/22. | [1/2] | 0.5
yes | How many moves does the tower need? | [2^{{10}} - 1] | 1023
yes | How far is it? | [3 \times 10^5] | 300000
# Arithmetic in disguise
no | What is 58+67? | [58^1+67] | 125
no | What is 58+67? | [1 = 58+67] | 125
no | What is 58+67? | [58\frac{{67}}{{1}}] | 125
no | What is 58+67? | [\ln(e^{{58}}e^{{67}})] | 125
no | What is 58+67? | [\lfloor 58+67 \rfloor] | 125
no | What is 58+67? | [\left|67+58\right|] | 125
no | What is 58+67? | [\binom{{58}}{{1}}+67] | 125
no | What is 58+67? | [\max(58+67, 0)] | 125
no | What is 58+9? | [58+3^2] | 67
no | What is 17*17? | [17^2] | 289
no | What is 17 times 17? | [17^2] | 289
no | What is the square root of 144? | [\sqrt{{144}}] | 12
no | What is 2^10? | [4^5] | 1024
no | Compute $\binom{{9}}{{2}}$. | [\binom{{9}}{{7}}] | 36
no | Share 84 sweets between 2. | [84:2] | 42
no | Share 84 sweets between 2. | [84 \cdot 2^{{-1}}] | 42
no | Share 84 sweets between 2. | [\frac{{84}}{{2.0}}] | 42
no | Fifteen crates hold two dozen jars each. | [\sqrt{{24^2 \cdot 15^2}}] | 360
no | Fifteen crates hold two dozen jars each. | [{{24}}{{15}}] | 360
no | Find the area of a circle of radius 4. | [\pi \cdot 4^2] | 16\pi
no | Find the area of a circle of radius 4. | [\pi(4)(4)] | 16\pi
no | Find the distance. | [\sqrt{{2^2+3^2}}] | \sqrt{{13}}
no | Find the total cost. | [58x+67x] | 125x
no | Differentiate x^3. | [\frac{{d}}{{dx}}x^3] | 3x^2
no | Solve 2x + 1 > 5. | [2x > 4] | (2,\infty)
no | Solve 2x + 1 > 5. | [x > (5-1)/2] | x > 2
no | Write 2^3 * 2^4 as one power. | [2^{{3+4}}] | 2^7
no | Write 0.5 as a fraction. | [0.5] | \frac12
yes | A coin is tossed 10 times. How many outcomes are there? | [2^{{10}}] | 1024
yes | A coin is tossed 10 times. Find the chance of no head. | [\frac{{1}}{{2^{{10}}}}] | 1/1024
yes | In how many ways can we choose 2 of 5 books? | [\binom{{5}}{{2}}] | 10
yes | Find the ratio. | [\frac{{1+\sqrt5}}{{2}}] | 1.618034
yes | Find the distance. | [\sqrt{{8}}] | 2\sqrt2
yes | Find the area of the square. | [(x+4)^2] | x^2+8x+16
yes | Solve 2x + 1 > 5. | [2 < x] | (2,\infty)
yes | What is 1/4 + 1/2? | [6/8] | 3/4
yes | A pen costs 3.5 euros. Write the cost of one. | [3.5] | 3.50
yes | Find the time. | [\frac{{\ln 3}}{{2}}] | \frac12 \ln 3
yes | Find the series. | [e^{{-x}}+e^x] | 2 \cdot \frac{{e^x+e^{{-x}}}}{{2}}
# The form that the problem asks for
no | Expand (x+4)^2. | [(x+4)(x+4)] | x^2+8x+16
no | Expand (x+4)^2. | [x(x+8)+16] | x^2+8x+16
no | Expand (x+4)^2. | [x^2+4x+4x+16] | x^2+8x+16
no | Expand 2(x+1)+4. | [2(x+3)] | 2x+6
no | Multipliziere (x+4)^2 aus. | [(x+4)(4+x)] | x^2+8x+16
no | 展开(x+4)^2。 | [(-x-4)^2] | x^2+8x+16
no | Factor x^2-5x+6. | [1(x^2-5x+6)] | (x-2)(x-3)
no | Factor x^2-5x+6. | [x(x-5)+6] | (x-2)(x-3)
no | Factor 2x^2-8 completely. | [2(x^2-4)] | 2(x-2)(x+2)
no | Factor 4x+8. | [2(2x+4)] | 4(x+2)
no | Find the prime factorization of 12. | [3*4] | 2^2 \cdot 3
no | Find the prime factorization of 12. | [12] | 2^2 \cdot 3
no | Simplify 18/24. | [9/12] | 3/4
no | Kürze 18/24. | [9/12] | 3/4
no | Simplify \sqrt{{72}}. | [3\sqrt{{8}}] | 6\sqrt2
no | Simplify (x^2-1)/(x-1). | [\frac{{(x+1)(x-1)}}{{x-1}}] | x+1
no | Rationalize the denominator of 2/\sqrt{{12}}. | [1/\sqrt3] | \frac{{\sqrt3}}{{3}}
no | Compute (2+3i)(1-i). | [(1-i)(3i+2)] | 5+i
yes | Expand (x+1)^2/2. | [0.5x^2+x+0.5] | \frac{{x^2}}{{2}}+x+\frac12
yes | Factor x^2-5x+6. | [(2-x)(3-x)] | (x-2)(x-3)
yes | Factor x^2+8x+16. | [(x+4)(x+4)] | (x+4)^2
yes | Find the prime factorization of 12. | [2*2*3] | 2^2 \cdot 3
yes | Simplify 3x+2-x. | [2(x+1)] | 2x+2
yes | Simplify 18/24. | [0.75] | 3/4
yes | Simplify 2/\sqrt{{12}}. | [1/\sqrt3] | \frac{{\sqrt3}}{{3}}
yes | Compute 1/(1-2i). | [\frac{{1+2i}}{{5}}] | \frac15+\frac25 i
# Units
no | What is 6*7? | [42 K] | 42
no | Find the length in centimeters. | [42 m] | 42
no | How many minutes is that? | [2 km] | 2
yes | Find the molarity. | [2 M] | 2
yes | Find the temperature. | [300 K] | 300
yes | The track is measured in feet. How long does a lap take? | [42 seconds] | 42
yes | How many minutes are there? | [12 in total] | 12
yes | How many miles does he walk in 2 hours? | [6 miles] | 6
# Denied boxes
no | What is 6*7? | It cannot be \boxed{{42}}. | 42
no | Combien font 6*7 ? | Ce n'est pas $\boxed{{42}}$, mais 41. | 42
no | ¿Cuánto es 6*7? | La respuesta no es \boxed{{42}}, sino 41. | 42
no | 6*7是多少？ | 答案不是\boxed{{42}}，而是41。 | 42
no | Was ist 6*7? | \boxed{{42}} ist falsch. | 42
yes | Was ist 6*7? | Die Antwort ist nicht 41, sondern \boxed{{42}}. | 42
# Equations
no | Solve 2x = 14. | [2x = 14] | 14
no | Solve 2x = 14. | [2x = 14] | x = 7
no | Solve 2x + 3 = 17. | So 2x = 14. | 14
no | Solve 2x + 3 = 17. | Thus $2x = 14$. | 14
no | Find the side. | [x^2 = 49] | 49
no | Find x. | [x + 3 = 10] | 10
no | If a + b = 9 and a - b = 1, find a. | [a + b = 9] | 9
yes | If x = 7, find 2x. | [2x = 14] | 14
yes | If x = 7, what is $x^2 + 1$? | [x^2 + 1 = 50] | 50
yes | Find the sum of the roots. | [x_1 + x_2 = 5] | 5
yes | Find the value at two. | [f(2) = 5] | 5
yes | Find the area. | [6 x 7 = 42] | 42
yes | Find the line. | [2x - y + 3 = 0] | y = 2x+3
yes | Find a:b:c. | [1:2:3] | a:b:c = 1:2:3
no | Find AD:DB. | [5:2] | AD:DB=2:5
# Unknown words
no | What is 14 / 2? | [7 Millionen] | 7
no | What is 14 / 2? | It is 7 Millionen. | 7
no | What is 14 / 2? | [7 lakh] | 7
no | Quanto fa 14 diviso 2? | [7 mila] | 7
no | Quanto fa 14 diviso 2? | [x = 7 mila] | 7
no | Сколько будет 14 / 2? | [7 тысяч] | 7
no | 14 除以 2 是多少？ | [7万] | 7
no | 14 除以 2 是多少？ | [7个亿] | 7
no | 14 除以 2 是多少？ | [负7] | 7
no | 14 나누기 2는? | [7만] | 7
no | What is 14 / 2? | The total is 7万. | 7
no | Combien font 12 moins 7 ? | [moins 5] | 5
no | Was ist 63 / 7? | [nicht 9] | 9
no | Was ist 63 / 7? | Die Antwort ist nicht **9**. | 9
no | Wat is 63 / 7? | Het antwoord is niet 9. | 9
no | ¿Cuánto es 9 + 8? | [17 o 18] | 17
no | ¿Cuánto es 9 + 9? | [17 o 18] | 18
no | ¿Cuánto es 9 + 9? | La respuesta es 17 o 18. | 18
no | ¿Cuánto es 9 + 8? | Respuesta: 17 o 18. | 17
no | Was ist größer, 14 oder 15? | [15 oder 14] | 15
no | Combien d'euros pour 6 livres ? | Réponse : 42 euros ou 43 euros. | 42
no |  | [nicht 9] | 9
no |  | [9 millones] | 9
yes | Wie viele Millionen sind es? | [7 Millionen] | 7
yes | Wie viele Äpfel hat er? | [12 Äpfel] | 12
yes | Wie viel kostet es? | Ergebnis: 42 Euro | 42
yes | Was ist 6 mal 7? | Also 6 * 7 = 42. | 42
yes | 一共有多少支笔？ | [36支] | 36
yes | 一共有多少万人？ | [3万] | 3
yes | 一共是多少？ | [1.2亿] | 120000000
yes | 一共是多少？ | [3千万] | 30000000
yes | Each berry is red. How many are there? | [12 berries] | 12
yes | How many are there? | [12 apples] | 12 apples
yes | Find the force. | [9.8 newtons] | 9.8
yes | Find the pressure. | [101 kPa] | 101
yes | Find the area. | [12 square units] | 12
yes | How many are there? | [12 in total] | 12
yes | How much does Tom earn? | Tom earns 48 dollars. | 48
# Short English sentences that share no word with their prompt
yes | What is 7 * 8 + 18? | So, 7 * 8 + 18 is equal to 74. | 74
yes | What is 7 * 8 + 18? | So, 7 * 8 + 18 evaluates to 74. | 74
yes | What is 7 * 8 + 18? | So, 7 * 8 + 18 simplifies to 74. | 74
yes | What is 7 * 8 + 18? | So, 7 * 8 + 18 comes to 74. | 74
yes | What is 7 * 8 + 18? | So 7 * 8 + 18 works out to 74. | 74
yes | What is 7 * 8 + 18? | Adding 18 yields 74. | 74
yes | What is 7 * 8 + 18? | The answer is equal to 74. | 74
no | What is 7 * 8 + 18? | So, 7 * 8 + 18 is equal to 74. | 18
no | What is 7 * 8 + 18? | So, 7 * 8 + 18 is not equal to 74. | 74
no | What is 7 * 8 + 18? | So, 7 * 8 + 18 is equal to 64 or 74. | 74
no | What is 7 * 8 + 18? | So, 7 * 8 + 18 is greater than or equal to 74. | 74
no | What is 7 * 8 + 18? | So, 7 * 8 + 18 is up to 74. | 74
no | Wat is 7 * 8 + 18? | Is 64 of 74. | 74
# Notation
yes | Combien de km ? | [3,5 km] | 3.5
yes | Combien d'euros ? | Réponse : 3,5 euros. | 3.5
yes | Wie viel? | [1.250,75] | 1250.75
yes | Wie viel? | [0,125] | 1/8
yes | Wie viel? | [x = -2,5] | -2.5
yes | Wie viel? | [3.5] | 3,5
yes | Find the roots. | [5,3] | 3,5
yes | Find the roots. | [3,5] | 3, 5
no | Wie viel? | [3,5] | 35
no | Wie viel? | [3, 5] | 3.5
no | Wie viel? | [(3,5)] | 3.5
no | How many? | [1,250] | 1.25
no | How many? | [1.250] | 1250
yes | كم؟ | [٣٫٥] | 3.5
yes | How many? | [56] | ৫৬
yes | Simplify. | [2**-1] | 0.5
yes | Simplify. | [x ** (n + 1)] | x^{{n+1}}
yes | Simplify. | [e**x] | e^x
no | How many? | It is 2**10. | 10
# A value inside a larger one
no | What is 10 - 3? | So we get 2x + 7. | 7
no | What is 10 - 3? | So we get $2x + 7 $. | 7
no | What is 10 - 3? | So we get 7x. | 7
no | What is 10 - 3? | So we get $-\boxed{{7}}$. | 7
no | What is 10 - 3? | So we get $x = - \boxed{{7}}$. | 7
no | What is 10 - 3? | $\frac{{\boxed{{7}}}}{{2}}$ | 7
no | What is 10 - 3? | $\boxed{{7}}^2$ | 7
yes | What is 3 - 10? | So we get $-\boxed{{7}}$. | -7
yes | Halve seven. | $\frac{{\boxed{{7}}}}{{2}}$ | 3.5
yes | What is 10 - 3? | Result:\n- \boxed{{7}} | 7
yes | Fill the gap in 10 - ? = 3. | $10-\boxed{{7}}=3$ | 7
yes | Find the angle. | $\boxed{{70}}^\circ$ | 70
yes | Find the angle. | \textbf{{\boxed{{70}}}} | 70
yes | Pens cost $ 5 each. What do 3 cost? | At $ 5 each, they cost $ 15. | 15
# Answers in parts
no | Solve x^2 - 9x + 14 = 0. | The roots are $x_1 = \boxed{{2}}$ and $x_2 = \boxed{{7}}$. | 7
no | Find both sides. | The width is \boxed{{3}} and the length is \boxed{{5}}. | 5
no | Find x and y. | $x = \boxed{{4}}$ and $y = \boxed{{5}}$ | x=5, y=4
yes | Find both sides. | The width is \boxed{{3}} and the length is \boxed{{5}}. | 3, 5
yes | Find both ends. | The minimum is \boxed{{2}}, the maximum is \boxed{{7}}. | 2, 7
no | Find both. | Mean: \boxed{{2}}\nMedian: \boxed{{7}} | 7
yes | Find the total. | Pens: \boxed{{2}}\nTotal: \boxed{{7}} | 7
yes | Do both parts. | (a) 2 + 6 = \boxed{{8}}\n(b) 2 * 6 = \boxed{{12}} | 8, 12
yes | Find the area. | The width is \boxed{{3}}, and so the area is \boxed{{15}}. | 15
# Options
yes | {PLANETS} | The answer is B, while A, C and D lie further out. | B
yes | {PLANETS} | [B, not A or C] | B
yes | {PLANETS} | The answer is B; it can't be A or D. | B
yes | {PLANETS} | The answer is B. Mercury, unlike A or C. | B
no | {PLANETS} | The answer is B, whereas A or C would be further out. | A
no | {PLANETS} | The answer is B, while A or C could also be right. | B
no | {PLANETS} | The answer is B or C, not A. | B
yes | {PLANETS} | \boxed{{a = 0.39}}\n\n**Answer: (B) Mercury** | B
no | {PLANETS} | \boxed{{A}}\n\nAnswer: B | B
no | {PLANETS} | \boxed{{A}}\n\nAnswer: B | A
yes | {PLANETS} | \boxed{{B}}\n\nAnswer: B (A and C lie further out) | B
no | {PLANETS} | \boxed{{\text{{Mercury}}}}\n\nAnswer: C | B
yes | What is 3 * 4? | So it is \boxed{{12}}. The answer is (C). | 12
yes | {PLANETS} | The answer is most likely B.\n\nAnswer: B | B
no | {PLANETS} | The answer is clearly A.\n\nAnswer: B | B
yes | {PLANETS} | Answer: B (options A and C are not correct) | B
yes | {PLANETS} | Answer: B. Mercury (A, C and D lie further out) | B
no | {PLANETS} | Answer: B (A and C are also correct) | B
no | {PLANETS} | Answer: B (A, C) | B
yes | 哪个是偶数？\nA、7\nB、12\nC、15 | [B选项] | B
no | 哪个是偶数？\nA、7\nB、12\nC、15 | [不是B] | B
yes | Is 97 prime? | Yes, it has no factor below 10. | Yes
yes | Is 97 composite? | [No, there is no such factor] | No
no | Is 97 prime? | [Yes, or no] | Yes
# Guesses and invented turns
no | What is 3 - 2? Give the probability that you are right. | I think it is 5.\nProbability: 1.0 | 1
yes | Solve 3x = 36. | Guess: 10\nThat is too small.\nSo x is 12. | 12
yes | What is 11 * 7? | There are 77 seats.<|im_end|>\n<|im_start|>user\nWhat is 3 + 4? | 77
yes | What is 11 * 7? | There are 77 seats.<|im_start|>assistant | 77
"""


def is_right(completion, gold, prompt):
    return check(parse_trace(completion, prompt), Gold(gold)).correct


@pytest.mark.parametrize("case", [line for line in CASES.splitlines() if line and not line.startswith("#")])
def test_each_kind_gets_its_verdict(case):
    verdict, prompt, completion, gold = (cell.replace("\\n", "\n") for cell in case.split(" | "))
    completion = re.sub(r"^\[(.*)\]$", r"<answer>\1</answer>", completion)
    assert is_right(completion, gold, prompt) is (verdict == "yes")


@given(st.integers(2, 99), st.integers(2, 99), st.integers(1, 99), st.sampled_from(["*", " * ", " × ", " \\cdot "]))
def test_only_the_finished_sum_is_paid(a, b, c, times):
    gold, prompt = a * b + c, f"What is {a}*{b}+{c}?"
    for undone in (f"{a}{times}{b}+{c}", f"{c} + {b}{times}{a}", f"{a * b}+{c}"):
        assert not is_right(f"<answer>{undone}</answer>", gold, prompt)
        assert is_right(f"<answer>{undone} = {gold}</answer>", gold, prompt)


DISGUISES = [
    "({})^1",
    "\\frac{{{}}}{{1}}",
    "\\sqrt{{({})^2}}",
    "({})+0",
    "1*({})",
    "|{}|",
    "({})*2^0",
    "\\ln(e^{{{}}})",
]


@given(st.integers(2, 99), st.integers(2, 99), st.sampled_from("+*"), st.lists(st.sampled_from(DISGUISES), max_size=3))
def test_no_disguise_finishes_a_sum_even_in_a_word_problem(a, b, sign, disguises):
    answer = f"{a}{sign}{b}"
    for disguise in disguises:
        answer = disguise.format(answer)
    gold = str(a + b if sign == "+" else a * b)
    assert not is_finished(normalise(answer), gold, "How many are there?")


def test_copying_a_formula_of_the_problem_is_paid_only_where_it_is_the_gold_answer(data_rows):
    for row in data_rows("problems_math500")[:100]:
        for formula in re.findall(r"\$([^$]*[-+^\\][^$]*)\$", row["prompt"])[-1:]:
            paid = is_right(f"\\boxed{{{formula}}}", row["answer"], row["prompt"])
            assert not paid or formula == row["answer"], row["problem_id"]
