"""Scoring a folder of predicted masks against a folder of true ones."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from movos.errors import MovosError
from movos.files import list_folders
from movos.media.masks import read_mask
from movos.media.pictures import pictures_by_stem
from movos.metrics.measures import contour_accuracy, region_similarity
from movos.metrics.report import Report, build_report
from movos.metrics.scoring import Scoring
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
            f"{predictions} lacks {len(missing)} of the {len(true)} sequences in {truth}, such as {missing[0]}. "
            "Predict them, or pass --only-predicted to leave them out."
        )
    names = [name for name in true if name in predicted]
    with ThreadPoolExecutor() as pool:
        results = pool.map(lambda name: _score_sequence(predictions / name, truth / name, scoring), names)
        frames = dict(zip(names, track(results, "Scoring", len(names), "sequence"), strict=True))
    frames = {truth.resolve().name if name == "." else name: pairs for name, pairs in frames.items() if pairs}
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


def _score_sequence(predictions: Path, truth: Path, scoring: Scoring) -> list[tuple[float, float]]:
    predicted, true = pictures_by_stem(predictions), pictures_by_stem(truth)
    stems = scoring.candidates(list(true))
    if not stems:
        raise MovosError(
            f"{truth} has {len(true)} mask(s), and the DAVIS 2016 protocol leaves out the first and the last. "
            "Use --protocol all."
        )
    pairs = []
    for stem in stems:
        true_mask = read_mask(true[stem])
        if not scoring.counts(true_mask):
            continue
        if stem not in predicted:
            raise MovosError(f"{predictions} has no mask named {stem}, which {truth} has. Masks are paired by name.")
        mask = read_mask(predicted[stem])
        if mask.shape != true_mask.shape:
            sizes = [f"{width}x{height}" for height, width in (mask.shape, true_mask.shape)]
            raise MovosError(f"{predicted[stem]} is {sizes[0]}, but {true[stem]} is {sizes[1]}. Resize one of them.")
        pairs.append((region_similarity(mask, true_mask), contour_accuracy(mask, true_mask)))
    return pairs
