"""Plant faulty first attempts, and let a live model answer through each proxy. See docs/real-model.md."""

import argparse
import contextlib
import dataclasses
import json
import shlex
import sys
from collections.abc import Iterator
from pathlib import Path

import openai

from bench.real_model.client import MAX_TOKENS, ask, connect
from bench.real_model.planter import Planter, planting
from bench.real_model.servers import serving
from bench.real_model.table import Trial, mends, table
from bench.real_model.task import HALVES, Case, read_cases

ROWS = Path(__file__).resolve().parents[3] / "shared/replay/shared.jsonl"


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="bench/real_model/run", description=__doc__)
    parser.add_argument("--model", type=Path, required=True, help="a GGUF file")
    parser.add_argument("--rows", type=Path, default=ROWS, help="the recorded turns, one on each line")
    parser.add_argument("--half", choices=HALVES, default="report", help="choose a wording on the other one")
    parser.add_argument("--forge", default=f"{shlex.quote(sys.executable)} -m forge.proxy", help="its command")
    parser.add_argument("--out", type=Path, required=True, help="a folder for replies, logs and the cache")
    options = parser.parse_args()
    if not options.rows.is_file():
        parser.error(f"there are no recorded turns at {options.rows}; docs/real-model.md gives their form")
    return options


def start_model(stack: contextlib.ExitStack, model: Path, out: Path) -> Planter:
    llama = ["llama-server", "--model", str(model.resolve()), "--threads", "1", "--parallel", "1", "--jinja"]
    llama += ["--ctx-size", "4096", "--temp", "0", "--n-predict", str(MAX_TOKENS), "--cache-ram", "1024"]
    # From 32 tokens on, a batch goes to BLAS, which is slower with these weights.
    llama += ["--batch-size", "28", "--ubatch-size", "28", "--flash-attn", "off"]
    origin = stack.enter_context(serving(llama, "/health", out / "llama-server.log"))
    return stack.enter_context(planting(origin, out / f"cache-{model.stem}"))


def start_routes(stack: contextlib.ExitStack, origin: str, forge: str, out: Path) -> dict[str, openai.OpenAI]:
    proxies = {
        "forge": ([*shlex.split(forge), "--backend-url", origin], "/health"),
        "toolstitch": (["toolstitch", "serve", "--upstream", f"{origin}/v1"], "/healthz"),
    }
    origins = {"direct": origin}
    for name, (command, health) in proxies.items():
        origins[name] = stack.enter_context(serving(command, health, out / f"{name}.log"))
    return {name: stack.enter_context(connect(each)) for name, each in origins.items()}


def run_trials(routes: dict[str, openai.OpenAI], cases: list[Case], planter: Planter) -> Iterator[Trial]:
    for number, case in enumerate(cases, 1):
        for name, client in routes.items():
            planter.plant(case)
            reply = ask(client, case.request)
            yield Trial(name, case, reply, planter.generations)
        print(f"{number} of {len(cases)}", file=sys.stderr)


def main() -> None:
    options = parse_options()
    cases = read_cases(options.rows, options.half)
    out = options.out.resolve()
    out.mkdir(parents=True, exist_ok=True)
    trials = []
    with contextlib.ExitStack() as stack, (out / "trials.jsonl").open("w", encoding="utf-8") as record:
        planter = start_model(stack, options.model, out)
        routes = start_routes(stack, planter.origin, options.forge, out)
        for trial in run_trials(routes, cases, planter):
            print(json.dumps(dataclasses.asdict(trial)), file=record, flush=True)
            trials.append(trial)
    print(table(trials, list(routes)))
    print("\nLive calls:", ", ".join(f"{count} {name}" for name, count in mends(trials).most_common()))


if __name__ == "__main__":
    main()
