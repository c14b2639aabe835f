"""Mirrors the rows of metrics.csv to TensorBoard, on any backend."""

from pathlib import Path
from typing import Any

from tensorboard.compat.proto import event_pb2, summary_pb2
from tensorboard.plugins.text import summary_v2 as text_summary
from tensorboard.summary.writer.event_file_writer import EventFileWriter

_TAGS = {
    "train_episodes": "Train/NumEpisodes",
    "train_return": "Train/AverageReturns",
    "steps_per_second": "Train/AverageStepsPerSecond",
    "epsilon": "Train/Epsilon",
    "steps": "Train/Steps",
    "eval_episodes": "Eval/NumEpisodes",
    "eval_return": "Eval/AverageReturns",
    "loss": "Learner/Loss",
    "mean_q": "Learner/MeanQ",
    "td_error": "Learner/TDError",
    "gradient_norm": "Learner/GradientNorm",
    "updates": "Learner/Updates",
}
_AXES = ("iteration", "seconds", "unix_time")


class TensorBoardLog:
    """Starts from an empty log, so that a resumed run shows no step twice."""

    def __init__(self, folder: Path, config_text: str) -> None:
        for old in folder.glob("events.out.tfevents.*"):
            old.unlink()
        self._writer = EventFileWriter(str(folder))
        as_code = "".join(f"    {line}\n" for line in config_text.splitlines())
        summary = text_summary.text_pb("Config", as_code)
        self._writer.add_event(event_pb2.Event(summary=summary))

    def add(self, row: dict[str, Any]) -> None:
        values = [
            summary_pb2.Summary.Value(tag=_TAGS.get(name, f"Learner/{name}"), simple_value=value)
            for name, value in row.items()
            if value is not None and name not in _AXES
        ]
        summary = summary_pb2.Summary(value=values)
        self._writer.add_event(
            event_pb2.Event(step=row["iteration"], wall_time=row["unix_time"], summary=summary)
        )
        self._writer.flush()

    def close(self) -> None:
        self._writer.close()
