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
from bench.real_model.table import Trial, by_fault, mends, table
from bench.real_model.task import HALVES, Case, read_cases

ROWS = Path(__file__).resolve().parents[3] / "shared/replay/shared.jsonl"
ROUTES = ("direct", "forge", "toolstitch")


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="bench/real_model/run", description=__doc__)
    parser.add_argument("--model", type=Path, required=True, help="a GGUF file")
    parser.add_argument("--rows", type=Path, default=ROWS, help="the recorded turns, one on each line")
    parser.add_argument("--half", choices=HALVES, default="report", help="choose a wording on the other one")
    parser.add_argument("--most", type=int, help="at most this many turns of each group")
    parser.add_argument("--routes", nargs="+", choices=ROUTES, default=ROUTES)
    parser.add_argument("--llama", default="llama-server", help="its command; a build for your CPU is much faster")
    parser.add_argument("--forge", default=f"{shlex.quote(sys.executable)} -m forge.proxy", help="its command")
    parser.add_argument("--out", type=Path, required=True, help="a folder for replies, logs and the cache")
    options = parser.parse_args()
    if not options.rows.is_file():
        parser.error(f"there are no recorded turns at {options.rows}; docs/real-model.md gives their form")
    return options


def start_model(stack: contextlib.ExitStack, command: str, model: Path, out: Path) -> Planter:
    llama = [*shlex.split(command), "--model", str(model.resolve()), "--threads", "1", "--parallel", "1", "--jinja"]
    llama += ["--ctx-size", "4096", "--temp", "0", "--n-predict", str(MAX_TOKENS), "--cache-ram", "1024"]
    # From 32 tokens on, a batch goes to BLAS, which is slower with these weights.
    llama += ["--batch-size", "28", "--ubatch-size", "28", "--flash-attn", "off"]
    origin = stack.enter_context(serving(llama, "/health", out / "llama-server.log"))
    return stack.enter_context(planting(origin, out / f"cache-{model.stem}"))


def start_route(stack: contextlib.ExitStack, name: str, origin: str, forge: str, out: Path) -> openai.OpenAI:
    proxies = {
        "forge": ([*shlex.split(forge), "--backend-url", origin], "/health"),
        "toolstitch": (["toolstitch", "serve", "--upstream", f"{origin}/v1"], "/healthz"),
    }
    if name in proxies:
        origin = stack.enter_context(serving(*proxies[name], out / f"{name}.log"))
    return stack.enter_context(connect(origin))


def run_trials(routes: dict[str, openai.OpenAI], cases: list[Case], planter: Planter) -> Iterator[Trial]:
    for number, case in enumerate(cases, 1):
        for name, client in routes.items():
            planter.plant(case)
            reply = ask(client, case.request)
            yield Trial(name, case, reply, planter.generations)
        print(f"{number} of {len(cases)}", file=sys.stderr)


def main() -> None:
    options = parse_options()
    cases = read_cases(options.rows, options.half, options.most)
    out = options.out.resolve()
    out.mkdir(parents=True, exist_ok=True)
    trials = []
    with contextlib.ExitStack() as stack, (out / "trials.jsonl").open("w", encoding="utf-8") as record:
        planter = start_model(stack, options.llama, options.model, out)
        routes = {name: start_route(stack, name, planter.origin, options.forge, out) for name in options.routes}
        for trial in run_trials(routes, cases, planter):
            print(json.dumps(dataclasses.asdict(trial)), file=record, flush=True)
            trials.append(trial)
    print(table(trials, list(routes)))
    print("\nLive calls:", ", ".join(f"{count} {name}" for name, count in mends(trials).most_common()))
    print(f"\n{by_fault(trials)}")


if __name__ == "__main__":
    main()
