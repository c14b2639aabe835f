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

import limit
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


def steps_per_second(command: list[Path], work: str) -> float:
    result = subprocess.run(
        [*command, work],
        env={**os.environ, "PYTHONPATH": str(HERE)},
        capture_output=True,
        text=True,
    )
    if result.returncode:
        raise SystemExit(f"{command[-1].name} failed:\n{result.stderr}")
    return float(result.stdout.split()[-1])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    groups = ", ".join(workload.GROUPS)
    parser.add_argument("works", nargs="*", default=["tuned"], help=f"Works, or of {groups}.")
    parser.add_argument("--rounds", type=int, default=3, help="Runs of each system.")
    arguments = parser.parse_args()
    names = [name for given in arguments.works for name in workload.GROUPS.get(given, [given])]
    if unknown := set(names) - workload.WORKS.keys():
        parser.error(f"{min(unknown)} is none of {groups}, {', '.join(workload.WORKS)}")

    peaks = limit.flops()
    for precision, flops in peaks.items():
        print(f"A large matrix product runs at {flops / 1e9:.0f} GFLOP/s in {precision}.\n")
    print(
        "| Work | System | Steps/s, median | Range | Our speed over theirs |\n" + "|---" * 5 + "|"
    )
    for name in names:
        work = workload.WORKS[name]
        commands = {OURS: [Path(sys.executable), HERE / f"run_{OURS}.py"]}
        commands |= {peer: peer_command(peer) for peer in work.peers}
        speeds: dict[str, list[float]] = {system: [] for system in commands}
        for _ in range(arguments.rounds):
            for system, command in commands.items():
                speeds[system].append(steps_per_second(command, name))
        for precision, flops in peaks.items():
            if most := limit.steps_per_second(name, work, flops):
                speeds[f"the limit in {precision}"] = [most]
        ours = statistics.median(speeds[OURS])
        for system, runs in speeds.items():
            median, spread = statistics.median(runs), f"{min(runs):.1f} to {max(runs):.1f}"
            figures = f"{median:.1f} | {spread} | {ours / median:.2f}"
            print(f"| {name} | {system} | {figures} |", flush=True)


if __name__ == "__main__":
    main()
