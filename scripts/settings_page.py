"""Print docs/settings.md from the declarations. A test holds the page equal to this.

scripts/env python scripts/settings_page.py > docs/settings.md
"""

from dedrl_denoiser_node.node_settings import GyroNodeSettings
from dedrl_denoiser_node.settings import GyroSettings, ReadingSettings
from dedrl_denoiser_node.training.settings import SourceSettings, TrainingSettings
from egonoise_node.evaluation import EvaluationSettings
from egonoise_node.node_settings import AudioNodeSettings
from egonoise_node.paper_model import PaperSettings
from egonoise_node.settings import SuppressorSettings, TuningSettings
from selfnoise_cli.player.settings import PlaySettings
from selfnoise_common.messages.settings import AudioSettings, SceneSettings
from selfnoise_common.settings import Declaration, Settings

INTRODUCTION = """# Settings

A parameter `some_name` is the option `--some-name` of a command that has it. A *live* parameter can be set while its
node runs; the others are read at the start. `scripts/settings_page.py` makes this page from the source."""

SECTIONS: list[tuple[str, str, type[Settings]]] = [
    ("Gyro node", "Parameters of `dedrl_denoiser_node`.", GyroNodeSettings),
    ("An IMU's readings", "Parameters of `dedrl_denoiser_node`, and options of the `gyro` commands.", ReadingSettings),
    ("Gyro filter", "Parameters of `dedrl_denoiser_node`, and options of `gyro denoise`.", GyroSettings),
    ("Audio node", "Parameters of `egonoise_node`.", AudioNodeSettings),
    ("Suppressor", "Parameters of `egonoise_node`, and options of `audio denoise`.", SuppressorSettings),
    ("Audio format", "Parameters of `egonoise_node`, and options of the `audio` commands and `play`.", AudioSettings),
    ("A bag's audio and motors", "Options of the `audio` commands and `play`.", SceneSettings),
    ("A bag's IMU and truth", "Options of `gyro train` and `gyro evaluate`.", SourceSettings),
    ("Gyro training", "Options of `gyro train`.", TrainingSettings),
    ("Fine-tuning", "Options of `audio train --speech`.", TuningSettings),
    ("The paper's audio method", "Options of `audio train` and `audio denoise`.", PaperSettings),
    ("Audio evaluation", "Options of `audio evaluate`.", EvaluationSettings),
    ("Player", "Options of `play`.", PlaySettings),
]


def row(name: str, declared: Declaration) -> str:
    default = str(declared.default).lower() if isinstance(declared.default, bool) else str(declared.default)
    meaning = declared.description[0].upper() + declared.description[1:]
    cells = [f"`{name}`", default and f"`{default}`", declared.allowed, meaning + " (*live*)" * declared.live]
    return f"| {' | '.join(cells)} |"


def page() -> str:
    parts = [INTRODUCTION]
    for title, users, kind in SECTIONS:
        own = [row(name, declared) for name, declared in kind.declarations().items() if name in kind.__annotations__]
        parts += [f"## {title}", users, "\n".join(["| Name | Default | Values | Meaning |", "| --- " * 4 + "|", *own])]
    return "\n\n".join(parts)


if __name__ == "__main__":
    print(page())
