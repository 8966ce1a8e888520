"""`toolstitch demo`"""

import click
from rich.console import Console
from rich.text import Text

from toolstitch.demo import Assembled, compare


@click.command()
def demo() -> None:
    """Show broken streams without and with the proxy. Needs no key or network."""
    console = Console(highlight=False, soft_wrap=True)
    for model, fault, without, through in compare():
        console.print(Text.assemble((model, "bold"), f": {fault}"))
        _show(console, "without", without)
        _show(console, "with", through)
        console.print()
    console.print("To point your own client at these streams, run `toolstitch serve --demo`.")


def _show(console: Console, label: str, got: Assembled) -> None:
    if got.error:
        lines = [Text(f"error {got.error['code']}; nothing runs", "yellow")]
    else:
        problems = got.problems()
        calls = (f"{call['id']}  {call['name']}({call['arguments']})" for call in got.calls.values())
        lines = [Text(call, "red" if problems else "green") for call in calls]
        lines += [Text(problem, "red") for problem in problems]
        lines += [Text(f"repairs: {', '.join(dict.fromkeys(got.repairs))}", "dim")] if got.repairs else []
        lines += [Text(f"saved: the model was told ({cause}) and asked again", "dim") for cause in got.rejections]
    for at, line in enumerate(lines):
        console.print(Text(f"  {'' if at else label:9}") + line)
