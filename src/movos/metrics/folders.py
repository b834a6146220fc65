"""Scoring a folder of predicted masks against a folder of true ones."""

import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cv2
import numpy as np

from movos.errors import MovosError
from movos.files import list_files, list_folders
from movos.io.images import IMAGE_SUFFIXES, check_same_start
from movos.io.masks import MaskReader, masks_by_stem
from movos.io.painted import NOISE
from movos.metrics.measures import region_similarity
from movos.metrics.report import Report, build_report
from movos.metrics.scoring import SCORINGS, FrameScores, GroundTruth, Scoring
from movos.progress import track


def score_folders(
    predictions: Path,
    true_folder: Path,
    scoring: Scoring,
    only_predicted: bool = False,
    readings: tuple[str, str] = ("auto", "auto"),
) -> Report:
    """Both folders hold masks, or folders of masks. Files are paired by name. `readings` are `MaskReader`'s, in order.

    A sequence with no prediction is an error, since leaving it out would change the mean, unless `only_predicted`.
    """
    predicted, true = _sequences(predictions), _sequences(true_folder)
    if ("." in predicted) != ("." in true):
        flat, nested = (predictions, true_folder) if "." in predicted else (true_folder, predictions)
        raise MovosError(f"{flat} holds masks, but {nested} holds sequences. Name one sequence's folder in it.")
    if unlabelled := [name for name in predicted if name not in true and os.path.lexists(true_folder / name)]:
        raise MovosError(f"{true_folder / unlabelled[0]} holds no masks, but has predictions. Fill or remove it.")
    missing = [name for name in true if name not in predicted]
    if len(missing) == len(true):
        raise MovosError(f"{predictions} and {true_folder} have no sequence name in common. Check both paths.")
    if missing and not only_predicted:
        raise MovosError(
            f"{predictions} lacks {len(missing)} of the {len(true)} sequences in {true_folder}: {_listed(missing)}. "
            "Predict them, or pass --only-predicted to leave them out."
        )
    names = [name for name in true if name in predicted]

    def score(name: str) -> FrameScores:
        title = true_folder.resolve().name if name == "." else name
        return _score_sequence(title, predictions / name, true_folder / name, scoring, readings)

    with ThreadPoolExecutor(cv2.getNumberOfCPUs()) as pool:
        results = track(pool.map(score, names), "Scoring", len(names), "sequence")
        frames = {name: pairs for result in results for name, pairs in result.items()}
    setup = {
        "sequences": len(names),
        **({"objects": len(frames)} if scoring.by_object else {}),
        "protocol": next((name for name, each in SCORINGS.items() if each == scoring), repr(scoring)),
        "sequences_left_out": len(missing),
    }
    return {"setup": setup, **build_report(frames)}


def _sequences(root: Path) -> list[str]:
    """The folders of masks at or below `root`, relative to it."""

    def walk(folder: Path) -> list[Path]:
        below = [sequence for child in list_folders(folder) for sequence in walk(child)]
        if not below:
            return [folder] if masks_by_stem(folder) else []
        # A plot or two may lie beside the sequences.
        if sum(path.stem[-1].isdecimal() for path in list_files(folder, IMAGE_SUFFIXES)) > 2:
            raise MovosError(f"{folder} holds masks, and so does {below[0]} inside it. Move one of the two out.")
        return below

    if not root.is_dir():
        raise MovosError(f"{root} is not a folder. Give a folder of masks, or of sequences of masks.")
    if not (found := walk(root)):
        raise MovosError(f"{root} holds no masks. Give a folder of masks, or of sequences of masks.")
    return [folder.relative_to(root).as_posix() for folder in found]


def _score_sequence(
    name: str, predictions: Path, true_folder: Path, scoring: Scoring, readings: tuple[str, str]
) -> FrameScores:
    predicted, true = masks_by_stem(predictions), masks_by_stem(true_folder)
    check_same_start(predicted, true, (predictions, true_folder))
    read_predicted = MaskReader(predicted.values(), readings[0], "--predicted-masks KIND")
    read_true = MaskReader(true.values(), readings[1], "--true-masks KIND")
    ground_truth = GroundTruth(name, true, read_true, scoring)
    if not ground_truth.stems:
        raise MovosError(
            f"{true_folder} has {len(true)} mask(s), and the DAVIS protocols leave out the first and the last. "
            "Use --protocol all."
        )

    def read_prediction(stem: str, true_ids: np.ndarray) -> np.ndarray:
        ids = read_predicted(predicted[stem])
        if ids.shape != true_ids.shape:
            sizes = [f"{width}x{height}" for height, width in (ids.shape, true_ids.shape)]
            raise MovosError(f"{predicted[stem]} is {sizes[0]}, but {true[stem]} is {sizes[1]}. Resize one of them.")
        return ids

    has_several_objects = len(ground_truth.given_in) > 1 and not scoring.matches_objects
    first, by_overlap = next(iter(true)), {}
    if has_several_objects and first in predicted:
        given = read_true(true[first])
        by_overlap = _pair_by_overlap(read_prediction(first, given), given)
    missing = []

    def frames() -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
        for stem in ground_truth.stems:
            true_ids = read_true(true[stem])
            if stem in predicted:
                ids = read_prediction(stem, true_ids)
                if has_several_objects and (read_predicted.paints or read_true.paints):
                    ids = _to_true_ids(ids, _pair_by_colour(read_predicted, read_true) or by_overlap, predicted[stem])
                yield stem, ids, true_ids
            elif scoring.counts(true_ids):
                missing.append(stem)

    scores = ground_truth.score(frames())
    if missing:
        raise MovosError(f"{predictions} has no mask named {_listed(missing)}, which {true_folder} has.")
    if not scores:
        raise MovosError(f"Every mask in {true_folder} is empty, so this protocol scores none. Use --protocol all.")
    if unscored := [each for each in ground_truth.names() if each not in scores]:
        raise MovosError(f"{unscored[0]} first shows in the last mask of {true_folder}, so it has no frame to score.")
    return scores


def _pair_by_colour(predicted: MaskReader, true: MaskReader) -> dict[int, int]:
    """Each predicted id's true id, if the ground truth has every predicted colour."""
    pairs = {
        predicted_id: true_id
        for predicted_id, one in enumerate(predicted.paints, start=1)
        for true_id, other in enumerate(true.paints, start=1)
        if np.abs(one - other).max() < NOISE
    }
    return pairs if len(pairs) == len(predicted.paints) else {}


def _pair_by_overlap(predicted: np.ndarray, given: np.ndarray) -> dict[int, int]:
    """The same from the first frame, in which a method repeats the objects that it was given."""
    pairs = {int(np.bincount(predicted[given == each]).argmax()): each for each in np.unique(given[given > 0]).tolist()}
    return {
        one: other for one, other in pairs.items() if one and region_similarity(predicted == one, given == other) > 0.5
    }


def _to_true_ids(ids: np.ndarray, pairs: dict[int, int], path: Path) -> np.ndarray:
    """Colours have no ids of their own, so the two folders may number the same objects differently."""
    table = np.zeros(256, np.uint8)
    table[list(pairs)] = list(pairs.values())
    if not (paired := table[ids])[ids > 0].all():
        raise MovosError(
            f"The objects of {path} cannot be paired with the true ones, by colour or by the first frame. "
            "Use the same colours in both folders, or the DAVIS palette."
        )
    return paired


def _listed(names: list[str], most: int = 30) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")
