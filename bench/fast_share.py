"""Report how many events of recorded streams take the fast path. Run it with a Python that has toolstitch, pure."""

import argparse
from collections import Counter
from pathlib import Path

from toolstitch.apis.registry import APIS
from toolstitch.base.jsonio import Json, loads
from toolstitch.library import supervisor_for
from toolstitch.model.api import Api
from toolstitch.model.context import Policy

_WORST_SHOWN = 10


def _api_of(stream: bytes) -> Api | None:
    for line in stream.splitlines():
        if line.startswith(b"data:") and b"{" in line:
            event = loads(line.removeprefix(b"data:"))
            for api in APIS.values():
                if api.recognises(event):
                    return api
    return None


def _count(api: Api, stream: bytes) -> Counter[str]:
    supervisor, counts = supervisor_for(api, {"stream": True}, Policy()), Counter[str]()
    attempt = supervisor.attempt
    skim = attempt.reader.skim

    def counted_skim(event: Json, raw: bytes) -> bool:
        is_taken = skim(event, raw)
        counts["fast"] += is_taken
        return is_taken

    attempt.reader.skim = counted_skim
    supervisor.feed(stream)
    supervisor.close()
    counts["all"] = attempt.event_count
    return counts


def _line(name: object, counts: Counter[str]) -> str:
    return f"{counts['fast'] / max(counts['all'], 1):6.1%} of {counts['all']:7,}  {name}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="searched for .sse files, each an upstream's whole reply")
    folder = parser.parse_args().folder
    by_api = {name: Counter[str]() for name in APIS}
    by_file = {}
    for path in sorted(folder.rglob("*.sse")):
        stream = path.read_bytes()
        if api := _api_of(stream):
            by_file[path] = _count(api, stream)
            by_api[api.name] += by_file[path]
        else:
            print(f"Left out, since it has no event of a known API: {path.relative_to(folder)}")
    if not by_file:
        parser.error(f"{folder} holds no .sse file of a known API.")
    print(_line(f"events in {len(by_file)} streams", sum(by_api.values(), Counter())))
    for name, counts in by_api.items():
        print(_line(name, counts))
    print("\nThe streams with the most events on the full path:")
    for path in sorted(by_file, key=lambda path: by_file[path]["fast"] - by_file[path]["all"])[:_WORST_SHOWN]:
        print(_line(path.relative_to(folder), by_file[path]))


if __name__ == "__main__":
    main()
