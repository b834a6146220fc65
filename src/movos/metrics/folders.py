"""Scoring a folder of predicted masks against a folder of true ones."""

from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cv2

from movos.errors import MovosError
from movos.files import list_folders
from movos.media.masks import read_object_ids
from movos.media.numbering import check_same_start
from movos.media.pictures import pictures_by_stem
from movos.metrics.measures import contour_accuracy, region_similarity
from movos.metrics.report import Report, build_report
from movos.metrics.scoring import Scoring, objects_of, pairs_to_score
from movos.progress import track


def score_folders(predictions: Path, truth: Path, scoring: Scoring, only_predicted: bool = False) -> Report:
    """Both folders hold masks, or folders of masks. Files are paired by name.

    A sequence with no prediction is an error, since leaving it out would change the mean, unless `only_predicted`.
    """
    predicted, true = _sequences(predictions), _sequences(truth)
    if ("." in predicted) != ("." in true):
        flat, nested = (predictions, truth) if "." in predicted else (truth, predictions)
        raise MovosError(f"{flat} holds masks, but {nested} holds sequences. Name one sequence's folder in it.")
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
        return _score_sequence(truth.resolve().name if name == "." else name, predictions / name, truth / name, scoring)

    with ThreadPoolExecutor(cv2.getNumberOfCPUs()) as pool:
        results = track(pool.map(score, names), "Scoring", len(names), "sequence")
        frames = {name: pairs for result in results for name, pairs in result.items()}
    if not frames:
        raise MovosError(f"Every mask in {truth} is empty, so this protocol scores none. Use --protocol all.")
    return build_report(frames)


def _sequences(root: Path) -> list[str]:
    """The folders of masks at or below `root`, relative to it."""

    def walk(folder: Path) -> list[Path]:
        below = [sequence for child in list_folders(folder) for sequence in walk(child)]
        return below or ([folder] if pictures_by_stem(folder) else [])

    if not root.is_dir():
        raise MovosError(f"{root} is not a folder. Give a folder of masks, or of sequences of masks.")
    if not (found := walk(root)):
        raise MovosError(f"{root} holds no masks. Give a folder of masks, or of sequences of masks.")
    return [folder.relative_to(root).as_posix() for folder in found]


def _score_sequence(
    name: str, predictions: Path, truth: Path, scoring: Scoring
) -> dict[str, list[tuple[float, float]]]:
    predicted, true = pictures_by_stem(predictions), pictures_by_stem(truth)
    check_same_start(predicted, true, (predictions, truth))
    stems = scoring.candidates(list(true))
    if not stems:
        raise MovosError(
            f"{truth} has {len(true)} mask(s), and the DAVIS protocols leave out the first and the last. "
            "Use --protocol all."
        )
    objects = objects_of(name, read_object_ids(next(iter(true.values())))) if scoring.by_object else None
    if objects == {}:
        raise MovosError(f"The first mask in {truth} is empty, so the DAVIS 2017 protocol has no object to score.")
    scores, missing = defaultdict(list), []
    for stem in stems:
        true_ids = read_object_ids(true[stem])
        if not scoring.counts(true_ids):
            continue
        if stem not in predicted:
            missing.append(stem)
            continue
        ids = read_object_ids(predicted[stem])
        if ids.shape != true_ids.shape:
            sizes = [f"{width}x{height}" for height, width in (ids.shape, true_ids.shape)]
            raise MovosError(f"{predicted[stem]} is {sizes[0]}, but {true[stem]} is {sizes[1]}. Resize one of them.")
        for part, *masks in pairs_to_score(name, objects, ids, true_ids):
            scores[part].append((region_similarity(*masks), contour_accuracy(*masks)))
    if missing:
        raise MovosError(
            f"{predictions} has no mask named {_listed(missing)}, which {truth} has. Masks are paired by name."
        )
    return scores


def _listed(names: list[str], most: int = 30) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")
