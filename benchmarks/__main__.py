"""Run the benchmarks and print their tables as Markdown."""

import argparse
from importlib import import_module
from pathlib import Path

MODULES = [
    import_module(f"benchmarks.{path.stem}") for path in sorted(Path(__file__).parent.glob("[a-z]*.py"))
]
TOPICS = {module.__name__.removeprefix("benchmarks."): module for module in MODULES if hasattr(module, "run")}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds logs/ and sequences/")
    parser.add_argument("topics", nargs="*", help=f"any of {', '.join(TOPICS)}; all by default")
    arguments = parser.parse_args()
    if unknown := set(arguments.topics) - set(TOPICS):
        parser.error(f"no such topic: {', '.join(unknown)}")
    for topic in arguments.topics or TOPICS:
        print(f"## {topic}\n", flush=True)
        TOPICS[topic].run(arguments.data)
