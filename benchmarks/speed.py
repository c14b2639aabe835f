"""Times this library and its peers in turn on the same work, and prints the ratios.

Each peer is installed, the first time, into a virtual environment of its own beside this file.
"""

import argparse
import os
import shutil
import statistics
import subprocess
import sys
import venv
from pathlib import Path

import workload

HERE = Path(__file__).resolve().parent
OURS = "dopamine_like"


def peer_command(peer: str) -> list[Path]:
    folder, wanted = HERE / f".venv-{peer}", HERE / "peers" / f"requirements_{peer}.txt"
    python, installed = folder / "bin" / "python", folder / wanted.name
    if not installed.exists() or installed.read_text() != wanted.read_text():
        print(f"Installing {peer}", file=sys.stderr)
        venv.create(folder, with_pip=True)
        subprocess.run([python, "-m", "pip", "install", "--quiet", "-r", wanted], check=True)
        shutil.copy(wanted, installed)
    return [python, HERE / "peers" / f"run_{peer}.py"]


def steps_per_second(command: list[Path], work: str, game: str | None) -> float:
    result = subprocess.run(
        [*command, work, *([f"--game={game}"] if game else [])],
        env={**os.environ, "PYTHONPATH": str(HERE)},
        capture_output=True,
        text=True,
    )
    if result.returncode:
        raise SystemExit(f"{command[-1].name} failed:\n{result.stderr}")
    return float(result.stdout.split()[-1])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("works", nargs="*", default=list(workload.WORKS), metavar="WORK")
    parser.add_argument("--game", help="An ALE ROM name, in place of pong.")
    parser.add_argument("--rounds", type=int, default=3, help="Runs of each system.")
    arguments = parser.parse_args()
    if unknown := set(arguments.works) - workload.WORKS.keys():
        parser.error(f"{min(unknown)} is none of {', '.join(workload.WORKS)}")

    print(
        "| Work | System | Steps/s, median | Range | Our speed over theirs |\n|---|---|---|---|---|"
    )
    for work in arguments.works:
        commands = {OURS: [Path(sys.executable), HERE / f"run_{OURS}.py"]}
        commands |= {peer: peer_command(peer) for peer in workload.WORKS[work].peers}
        speeds: dict[str, list[float]] = {name: [] for name in commands}
        for _ in range(arguments.rounds):
            for name, command in commands.items():
                speeds[name].append(steps_per_second(command, work, arguments.game))
        ours = statistics.median(speeds[OURS])
        for name, runs in speeds.items():
            median, spread = statistics.median(runs), f"{min(runs):.1f} to {max(runs):.1f}"
            print(
                f"| {work} | {name} | {median:.1f} | {spread} | {ours / median:.2f} |", flush=True
            )


if __name__ == "__main__":
    main()
