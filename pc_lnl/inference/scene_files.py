"""Labels many scenes into one folder, which several machines may share."""

import contextlib
import logging
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

import filelock

from pc_lnl.inference.files import find_files
from pc_lnl.inference.scenes import ScenePredictor
from tfrecords_tools.writers import check_codes, labelled_name, write_labelled

log = logging.getLogger(__name__)


def plan_files(patterns: Iterable[str], out: Path) -> tuple[dict[Path, Path], list[str]]:
    """Each file's place in `out`, and a message for each that has none.

    A folder's files keep their subfolders. Those that lie in `out` itself are earlier results.
    """
    targets: dict[Path, tuple[Path, Path]] = {}
    problems, home = [], out.resolve()
    for pattern in patterns:
        files, missing = find_files([pattern])
        problems += missing
        root = Path(pattern) if Path(pattern).is_dir() else None
        holds_results = root and root.resolve() in home.parents
        for file in map(Path, files):
            if not (holds_results and home in file.resolve().parents):
                folder = out / file.parent.relative_to(root) if root else out
                targets.setdefault(file.resolve(), (file, folder / labelled_name(file)))
    # Some file systems do not tell letter case apart.
    uses = Counter(str(target).casefold() for _, target in targets.values())
    places = {}
    for file, target in targets.values():
        if target.resolve() in targets or (target.exists() and target.samefile(file)):
            problems.append(
                f"{file}: its result would overwrite an input; give --out another folder"
            )
        elif uses[str(target).casefold()] > 1:
            problems.append(
                f"{file}: another input would be {target} too; give their common folder"
            )
        else:
            places[file] = target
    return places, problems


def segment_file(
    model: ScenePredictor,
    file: Path,
    target: Path,
    confidence: bool = False,
    up: str | None = None,
    columns: str | None = None,
    unit: str = "m",
) -> bool:
    """Writes the labelled file and returns true, unless it is there or being written."""
    classes = model.classes
    names = {codes[0]: name for name, codes in zip(classes.names, classes.codes, strict=True)}
    check_codes(file, list(names))
    target.parent.mkdir(parents=True, exist_ok=True)
    claim = target.with_name(f".{target.name}.lock")
    try:
        lock = filelock.FileLock(claim).acquire(blocking=False)
    except filelock.Timeout:
        log.info("skipping %s: another process is labelling it", file)
        return False
    try:
        with lock:
            if target.exists():
                log.info("skipping %s: %s is already there", file, target)
                return False
            labels = model.label(file, up, columns, unit, scratch=str(target.parent))
            extra = labels.confidence if confidence else None
            stored = model.card.conventions.columns_for(columns)
            write_labelled(file, target, labels.codes, labels.labelled, extra, stored, names)
    finally:
        with contextlib.suppress(OSError):
            claim.unlink()
    return True
