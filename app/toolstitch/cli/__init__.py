"""The command line. A command's module is loaded only when it is used.

`serve` and `run` start the proxy, from the flags in `options`. `run` also starts a command (`child`), whose
`environment` leads it to the proxy, and ends with a `summary`. For a known agent, `launch` decides the model, its
limits and the key, from what `servers` say, and one of the `recipes` in agents/ passes those on. `saved` has the
commands that read a saved reply, and `settings` those that show the configuration. `probe` and `demo` print what the
packages `diagnose` and `demo` find.
"""

import importlib

import click

# Each command's module, in the order of the help text.
_COMMANDS = {
    "run": "run",
    "serve": "serve",
    "demo": "demo",
    "explain": "saved",
    "repair": "saved",
    "probe": "probe",
    "profiles": "settings",
    "check": "settings",
}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        command: click.Command = getattr(importlib.import_module(f"{__name__}.{_COMMANDS[cmd_name]}"), cmd_name)
        return command


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(package_name="toolstitch")
def main() -> None:
    """An OpenAI-compatible proxy that repairs streamed tool calls."""
