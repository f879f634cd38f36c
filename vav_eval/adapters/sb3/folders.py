"""Finding a model, and the files that belong to it, in the folders that SB3's tools write."""

import re
from pathlib import Path

from vav_envs.errors import InputError
from vav_envs.files import PathLike

_STATISTICS = ("vecnormalize.pkl", "vec_normalize.pkl")
_CHECKPOINT = re.compile(r"(.*)_(\d+_steps)")
_NOT_FINAL = re.compile(r"best_model|train_eval_metrics|.*_\d+_steps")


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


def find_settings(path: PathLike) -> Path | None:
    """The folder with ``config.yml`` and ``args.yml``, for an RL Zoo run or a zip in one."""
    given = Path(path).expanduser()
    if given.is_dir():
        return _zoo_settings(given)
    return _zoo_settings(given.parent) if find_zip(given).is_file() else None


def is_final(model: Path) -> bool:
    """By its name, it is neither a checkpoint nor the best model so far."""
    return not _NOT_FINAL.fullmatch(model.stem)


def _zoo_settings(folder: Path) -> Path | None:
    """Training leaves ``config.yml`` and ``args.yml`` in a folder named for the env."""
    places = [folder, *(folder / file.stem for file in _final_zips(folder))]
    # The run's name is the env's, then a number, and with --uuid then a uuid.
    parts = folder.absolute().name.split("_")
    places += [folder / "_".join(parts[:end]) for end in range(1, len(parts))]
    return next(
        (p for p in places if (p / "config.yml").is_file() and (p / "args.yml").is_file()), None
    )


def _zips(folder: Path) -> list[Path]:
    return sorted(file for file in folder.glob("*.[zZ][iI][pP]") if not file.name.startswith("."))


def _final_zips(folder: Path) -> list[Path]:
    return list(filter(is_final, _zips(folder)))
