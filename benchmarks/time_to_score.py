"""Trains and then evaluates through the command line, once per seed, and prints score and time.

Other flags go to `train`. For example:

    python benchmarks/time_to_score.py --seeds 0 1 --episodes 10 --gin_files=quick_pong
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time

PROGRAM = [sys.executable, "-m", "dopamine_like"]


def measure(folder: str, seed: int, train_flags: list[str], episodes: int) -> tuple[float, float]:
    """Returns the evaluation mean, and the seconds that training took from process start."""
    started = time.perf_counter()
    train = [*PROGRAM, "train", f"--base_dir={folder}", f"--seed={seed}", *train_flags]
    subprocess.run(train, check=True)
    seconds = time.perf_counter() - started
    evaluate = [*PROGRAM, "evaluate", f"--base_dir={folder}", f"--episodes={episodes}", "--json"]
    return json.loads(subprocess.check_output(evaluate))["mean"], seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0])
    parser.add_argument("--episodes", type=int, default=30)
    parser.add_argument("--keep", help="Keep the runs in this folder, one per seed.")
    arguments, train_flags = parser.parse_known_args()
    with tempfile.TemporaryDirectory() as scratch:
        for seed in arguments.seeds:
            folder = f"{arguments.keep or scratch}/{seed}"
            mean, seconds = measure(folder, seed, train_flags, arguments.episodes)
            print(f"Seed {seed}: evaluation mean {mean:.1f} after {seconds:.0f} s", flush=True)


if __name__ == "__main__":
    main()
