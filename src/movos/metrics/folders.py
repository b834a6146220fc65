"""Scoring a folder of predicted masks against a folder of true ones."""

import os
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cv2
import numpy as np

from movos.errors import MovosError
from movos.files import list_files, list_folders
from movos.media.mask_folders import masks_by_stem
from movos.media.masks import MaskReader
from movos.media.numbering import check_same_start
from movos.media.painted import NOISE
from movos.media.pictures import PICTURE_SUFFIXES
from movos.metrics.measures import contour_accuracy, region_similarity
from movos.metrics.report import Report, build_report
from movos.metrics.scoring import SCORINGS, Scoring, check_no_new_object, objects_of, pairs_to_score
from movos.progress import track


def score_folders(
    predictions: Path,
    truth: Path,
    scoring: Scoring,
    only_predicted: bool = False,
    readings: tuple[str, str] = ("auto", "auto"),
) -> Report:
    """Both folders hold masks, or folders of masks. Files are paired by name. `readings` are `MaskReader`'s, in order.

    A sequence with no prediction is an error, since leaving it out would change the mean, unless `only_predicted`.
    """
    predicted, true = _sequences(predictions), _sequences(truth)
    if ("." in predicted) != ("." in true):
        flat, nested = (predictions, truth) if "." in predicted else (truth, predictions)
        raise MovosError(f"{flat} holds masks, but {nested} holds sequences. Name one sequence's folder in it.")
    if unlabelled := [name for name in predicted if name not in true and os.path.lexists(truth / name)]:
        raise MovosError(f"{truth / unlabelled[0]} holds no masks, but it has predictions. Fill it, or remove it.")
    missing = [name for name in true if name not in predicted]
    if len(missing) == len(true):
        raise MovosError(f"{predictions} and {truth} have no sequence name in common. Check both paths.")
    if missing and not only_predicted:
        raise MovosError(
            f"{predictions} lacks {len(missing)} of the {len(true)} sequences in {truth}: {_listed(missing)}. "
            "Predict them, or pass --only-predicted to leave them out."
        )
    names = [name for name in true if name in predicted]

    def score(name: str) -> dict[str, list[tuple[float, float]]]:
        title = truth.resolve().name if name == "." else name
        return _score_sequence(title, predictions / name, truth / name, scoring, readings)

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
        if sum(path.stem[-1].isdecimal() for path in list_files(folder, PICTURE_SUFFIXES)) > 2:
            raise MovosError(f"{folder} holds masks, and so does {below[0]} inside it. Move one of the two out.")
        return below

    if not root.is_dir():
        raise MovosError(f"{root} is not a folder. Give a folder of masks, or of sequences of masks.")
    if not (found := walk(root)):
        raise MovosError(f"{root} holds no masks. Give a folder of masks, or of sequences of masks.")
    return [folder.relative_to(root).as_posix() for folder in found]


def _score_sequence(
    name: str, predictions: Path, truth: Path, scoring: Scoring, readings: tuple[str, str]
) -> dict[str, list[tuple[float, float]]]:
    predicted, true = masks_by_stem(predictions), masks_by_stem(truth)
    check_same_start(predicted, true, (predictions, truth))
    stems = scoring.candidates(list(true))
    if not stems:
        raise MovosError(
            f"{truth} has {len(true)} mask(s), and the DAVIS protocols leave out the first and the last. "
            "Use --protocol all."
        )
    read_predicted = MaskReader(predicted.values(), readings[0], "--predicted-masks KIND")
    read_true = MaskReader(true.values(), readings[1], "--true-masks KIND")

    def read_pair(stem: str, true_ids: np.ndarray) -> np.ndarray:
        ids = read_predicted(predicted[stem])
        if ids.shape != true_ids.shape:
            sizes = [f"{width}x{height}" for height, width in (ids.shape, true_ids.shape)]
            raise MovosError(f"{predicted[stem]} is {sizes[0]}, but {true[stem]} is {sizes[1]}. Resize one of them.")
        return ids

    objects, by_overlap = None, {}
    if scoring.by_object:
        first = next(iter(true))
        objects = objects_of(name, given := read_true(true[first]))
        by_overlap = _pair_by_overlap(read_pair(first, given), given) if first in predicted else {}
    scores, missing = defaultdict(list), []
    for stem in stems:
        true_ids = read_true(true[stem])
        if objects:
            check_no_new_object(objects, true_ids, true[stem])
        if not scoring.counts(true_ids):
            continue
        if stem not in predicted:
            missing.append(stem)
            continue
        ids = read_pair(stem, true_ids)
        if objects and len(objects) > 1 and (read_predicted.paints or read_true.paints):
            ids = _to_true_ids(ids, _pair_by_colour(read_predicted, read_true) or by_overlap, predicted[stem])
        for part, *masks in pairs_to_score(name, objects, ids, true_ids):
            scores[part].append((region_similarity(*masks), contour_accuracy(*masks)))
    if missing:
        raise MovosError(
            f"{predictions} has no mask named {_listed(missing)}, which {truth} has. Masks are paired by name."
        )
    if not scores:
        raise MovosError(f"Every mask in {truth} is empty, so this protocol scores none. Use --protocol all.")
    return scores


def _pair_by_colour(predicted: MaskReader, true: MaskReader) -> dict[int, int]:
    """Each predicted id's true id, if the truth has every predicted colour."""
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
