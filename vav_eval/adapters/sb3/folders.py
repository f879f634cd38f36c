"""Finding a model, and the files that belong to it, in the folders that SB3's tools write."""

import re
from dataclasses import dataclass
from pathlib import Path

from vav_envs.errors import InputError
from vav_envs.files import PathLike, read_bytes

_STATISTICS = ("vecnormalize.pkl", "vec_normalize.pkl")
_CHECKPOINT = re.compile(r"(.*)_(\d+_steps)")
_NOT_FINAL = re.compile(r"best_model|train_eval_metrics|.*_\d+_steps")
_MAX_CONFIG = 2**20


@dataclass(frozen=True)
class ZooConfig:
    """What an RL Zoo ``config.yml`` says about observations."""

    frame_stack: int = 1
    normalizes: bool | None = None
    """None where there is no such file."""
    wrappers: tuple[str, ...] = ()


def is_zoo_folder(path: PathLike) -> bool:
    """The folder holds one run of RL Zoo, as training or the model hub leaves it."""
    folder = Path(path).expanduser()
    return folder.is_dir() and _zoo_settings(folder) is not None and len(_final_zips(folder)) <= 1


def find_zip(path: PathLike) -> Path:
    """The zip itself, the zip whose suffix was left off, or the final model in a folder."""
    given = Path(path).expanduser()
    with_suffix = Path(f"{given}.zip")
    if not given.is_dir():
        return with_suffix if not given.exists() and with_suffix.is_file() else given
    everything = [file for file in _zips(given) if file.stem != "train_eval_metrics"]
    best = [file for file in everything if file.stem == "best_model"]
    found = _final_zips(given) or best or everything
    if len(found) == 1:
        return found[0]
    if not found and with_suffix.is_file():
        return with_suffix
    holds = f"{len(found)} models, such as {found[0].name}" if found else "no .zip file"
    raise InputError(f"The folder {given} holds {holds}. Give the path of one SB3 zip.")


def find_statistics(model: Path) -> tuple[Path, bool] | None:
    """The model's ``VecNormalize`` file, and whether its name ties it to this very model."""
    folder = model.parent
    names = [f"{model.stem}{joint}{name}" for joint in "_." for name in _STATISTICS]
    if checkpoint := _CHECKPOINT.fullmatch(model.stem):
        names.append(f"{checkpoint[1]}_vecnormalize_{checkpoint[2]}.pkl")
    own = [folder / name for name in names] + [folder / model.stem / _STATISTICS[0]]
    shared = [
        place / name for place in (_zoo_settings(folder), folder) if place for name in _STATISTICS
    ]
    return next(((file, file in own) for file in own + shared if file.is_file()), None)


def read_zoo_config(model: Path) -> ZooConfig:
    """Read by pattern, since the file's Python tags would need a YAML loader that runs code."""
    place = _zoo_settings(model.parent)
    if place is None:
        return ZooConfig()
    text = read_bytes(place / "config.yml", "RL Zoo config", _MAX_CONFIG).decode(
        "utf-8-sig", "replace"
    )
    pieces = re.split(r"^(?:(?:- |  )- - (\w+)[ \t]*\r?$|(\w+):)", text, flags=re.MULTILINE)
    keys = [pair or plain for pair, plain in zip(pieces[1::3], pieces[2::3], strict=True)]
    entries = dict(zip(keys, pieces[3::3], strict=True))
    frames = re.search(r"\d{1,3}", entries.get("frame_stack", ""))
    normalize = entries.get("normalize", "false").lower()
    wrappers = entries.get("env_wrapper", "") + entries.get("vec_env_wrapper", "")
    return ZooConfig(
        int(frames[0]) if frames else 1,
        not re.search(r"\A[\s-]*(false|null)|norm_obs\W+false", normalize),
        tuple(re.findall(r"\.([A-Z]\w+)", wrappers)),
    )


def _zoo_settings(folder: Path) -> Path | None:
    """Training leaves ``config.yml`` and ``args.yml`` in a folder named for the env."""
    places = [folder, *(folder / file.stem for file in _final_zips(folder))]
    places += [folder / folder.absolute().name.rpartition("_")[0]]
    return next(
        (p for p in places if (p / "config.yml").is_file() and (p / "args.yml").is_file()), None
    )


def _zips(folder: Path) -> list[Path]:
    return sorted(file for file in folder.glob("*.[zZ][iI][pP]") if not file.name.startswith("."))


def _final_zips(folder: Path) -> list[Path]:
    return [file for file in _zips(folder) if not _NOT_FINAL.fullmatch(file.stem)]
