"""`liftrl generate`: answer problems, each with a confidence."""

import argparse
from dataclasses import fields

from liftrl.rewards.base.printable import printable
from liftrl.scripts import sampling_flags as flags
from liftrl.scripts.trace_flags import add_tags_flag


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("model", metavar="MODEL", help="a run folder, a checkpoint, an export, or any model's folder or hub id")
    add("problems", metavar="PROBLEMS", help="a file, a folder, a hub data set or a benchmark; answers are optional")
    add("-o", "--output", required=True, metavar="OUT.jsonl", help="the same command resumes an unfinished one")

    add = parser.add_argument_group("answering").add_argument
    add("--samples", type=int, default=1, metavar="K", help="of each problem, which then vote (default: 1)")
    add("--vote", choices=("confidence", "majority", "best"), help="default: confidence, or best if a function grades")
    add("--abstain_below", type=float, metavar="P", help="give no prediction below this confidence")
    add("--target_error", type=float, metavar="E", help="abstain so that at most this share of the answers is wrong")
    add("--fit_on", metavar="OUT.jsonl", help="for --target_error, in place of the run's held-out traces")
    add("--gate", metavar="GATE", help="for a second pass: run, study, off or a study's folder (default: the run's)")
    add("--system_prompt", metavar="TEXT", help="or 'default' for liftrl's format, or 'none' (default: the run's)")
    add("--temperature", type=float, metavar="T", help="default: the gate's, else the run's, else 1")
    add("--max_tokens", type=int, metavar="N", help="of each sample (default: the run's, else 512)")
    add("--seed", type=int, default=0, metavar="N", help="of the sampling (default: 0)")
    add("--backend", choices=("transformers", "vllm"), default="transformers", help="default: transformers")
    add("--batch_size", type=int, metavar="N", help="samples at once (default: 32, or 512 with vLLM)")
    add("--vllm_args", type=flags.json_object, metavar="JSON", help='for vllm.LLM, such as {"max_model_len": 4096}')
    add_tags_flag(parser)
    flags.add_correctness_flags(parser)
    flags.add_model_flags(parser)

    problems = parser.add_argument_group("problems")
    problems.add_argument("--benchmark", metavar="NAME", help="the benchmark whose layout a file has")
    flags.add_source_flags(problems)


def run(args: argparse.Namespace) -> int:
    from liftrl.eval.generate import generate
    from liftrl.eval.generate.options import Options

    result = generate(
        args.model,
        args.problems,
        args.output,
        columns=flags.columns_from_flags(args),
        split=args.dataset_split,
        config=args.dataset_config,
        benchmark=args.benchmark,
        encoding=args.encoding,
        **{field.name: getattr(args, field.name) for field in fields(Options)},
    )
    print(f"{result}\n\nAnswers: {printable(args.output)}")
    return 0
