"""Which folders of images are splits, and which are classes."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from archscout.errors import DataError, shown

TRAIN, VALIDATION, TEST = ("train", "training"), ("val", "valid", "validation"), ("test", "testing")
_UNLABELLED = ("unlabeled", "unlabelled", "pred", "predict", "prediction", "predictions", "inference")
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_FILLER = re.compile(r"(data|dataset|set|images|imgs)$")
_SUFFIXES = {".png", ".jpg", ".jpeg", ".jfif", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".avif", ".pgm", ".ppm"}

Files = list[tuple[Path, str]]
"""Each image file with its class."""


@dataclass(frozen=True, eq=False)
class _Folder:
    path: Path
    images: list[Path]
    """Those directly in it."""
    inner: list[_Folder]
    """The subfolders that have images somewhere below them."""

    @property
    def name(self) -> str:
        return self.path.name

    def walk(self) -> Iterator[_Folder]:
        yield self
        for inner in self.inner:
            yield from inner.walk()


class _Splits(NamedTuple):
    train: _Folder
    validation: _Folder | None
    tests: list[_Folder]


def training_files(path: Path) -> tuple[Files, Files]:
    """The training images, and the validation images if the folder has its own."""
    splits = _splits_of(_listed(path))
    train = _unwrapped(splits.train)
    if alike := _alike(train.inner):
        raise _unclear(train, alike)
    classes = [inner.name for inner in train.inner]
    return _by_class(train), _by_class(_unwrapped(splits.validation, classes)) if splits.validation else []


def files_for_testing(path: Path, classes: list[str]) -> Files:
    tests = _splits_of(_listed(path)).tests
    tests = [test for test in tests if test.name.lower() in TEST and test.inner] or tests
    tests = [test for test in tests if test.inner] or tests[:1]
    if len(tests) > 1:
        raise DataError(f"{path} has the test splits {_names(tests)}; expected one, or one named 'test'")
    return _by_class(_unwrapped(tests[0], classes)) if tests else []


def is_hidden(name: str) -> bool:
    return name.startswith(".") or name in ("__MACOSX", "__pycache__", "@eaDir", "lost+found")


def _listed(path: Path, above: tuple[Path, ...] = ()) -> _Folder:
    """`above` are the real paths that lead here, so that a link back to one of them is passed over."""
    real = path.resolve()
    if real in above:
        return _Folder(path, [], [])
    try:
        with os.scandir(path) as listing:
            entries = sorted((path / entry.name, entry.is_dir()) for entry in listing if not is_hidden(entry.name))
    except OSError as error:
        raise DataError(f"{path} cannot be read ({error}); expected a folder of images") from error
    images = [entry for entry, is_folder in entries if not is_folder and entry.suffix.lower() in _SUFFIXES]
    inner = [_listed(entry, (*above, real)) for entry, is_folder in entries if is_folder]
    return _Folder(path, images, [folder for folder in inner if folder.images or folder.inner])


def _by_class(folder: _Folder) -> Files:
    if not folder.inner:
        raise DataError(
            f"{folder.path} has no images in subfolders; expected a subfolder for each class, as in cat/1.png"
        )
    return [
        (file, inner.name)
        for inner in folder.inner
        for file in sorted(file for below in inner.walk() for file in below.images)
    ]


def _unwrapped(folder: _Folder, classes: list[str] | None = None) -> _Folder:
    """Unpacking an archive often leaves the classes a level down, as in train/train/cat."""
    while len(folder.inner) == 1 and folder.inner[0].inner and folder.inner[0].name not in (classes or ()):
        folder = folder.inner[0]
    return folder


def _role(folder: _Folder) -> tuple[str, ...] | None:
    """The split that a word of its name stands for, as in seg_train, TestSet or val2017."""
    words = {_FILLER.sub("", word.lower()) for word in _WORD.findall(folder.name)}
    if words.intersection(_UNLABELLED):
        return _UNLABELLED
    roles = [role for role in (TRAIN, VALIDATION, TEST) if words.intersection(role)]
    return roles[0] if len(roles) == 1 else None


def _alike(folders: list[_Folder]) -> list[_Folder]:
    """Those that have a class in common with another.

    A subfolder without a sibling does not show that there are classes: each class may keep its files in `images`.
    """
    holders, classes = defaultdict[str, set[_Folder]](set), set[str]()
    for folder in folders:
        for parent in folder.walk():
            for inner in parent.inner:
                holders[inner.name.casefold()].add(folder)
                if len(parent.inner) > 1:
                    classes.add(inner.name.casefold())
    alike = {folder for name in classes if len(holders[name]) > 1 for folder in holders[name]}
    return [folder for folder in folders if folder in alike]


def _holds_splits(root: _Folder) -> bool:
    """A name alone does not tell: "train" is also a class, beside "bus", and so is "test_tube"."""
    named = {folder.name.lower(): folder for folder in root.inner}
    train, held = (next((named[name] for name in role if name in named), None) for role in (TRAIN, VALIDATION))
    if named.keys() & TEST or (train and (held or not train.images)) or (held and held.inner):
        return True
    roles = [_role(folder) for folder in root.inner]
    is_paired = TRAIN in roles and (VALIDATION in roles or TEST in roles)
    has_classes = any(len(_unwrapped(folder).inner) > 1 for folder in root.inner)
    if has_classes and any(roles):
        return is_paired or roles.count(None) <= 1
    return is_paired and all(roles)


def _splits_of(root: _Folder) -> _Splits:
    alike = _alike(root.inner)
    if not alike and not _holds_splits(root):
        if len(root.inner) == 1 and root.inner[0].inner:
            raise DataError(f"{root.path} has one subfolder; expected one for each class, so try {root.inner[0].path}")
        return _Splits(root, None, [])
    train, held, tests, others = (
        [folder for folder in root.inner if _role(folder) == role] for role in (TRAIN, VALIDATION, TEST, None)
    )
    if any(folder in alike for folder in others):
        raise _unclear(root, alike)
    if not train:
        split = next(folder for folder in root.inner if _role(folder))
        raise DataError(f"{root.path} has the split {split.name!r} but no 'train'; expected the training images there")
    for folders, use in ((train, "training"), (held, "validation")):
        if len(folders) > 1:
            raise DataError(f"{root.path} has the {use} splits {_names(folders)}; expected one, so merge or move them")
    if others and not held and not tests:
        raise DataError(
            f"{root.path} has {_names(others)} beside {train[0].name!r}, which may be a class or a split; expected "
            f"the images of a class directly in its folder, or {train[0].path} as the data if it holds the classes"
        )
    return _Splits(train[0], held[0] if held else None, tests)


def _unclear(parent: _Folder, alike: list[_Folder]) -> DataError:
    return DataError(
        f"in {parent.path}, {_names(alike)} hold subfolders of the same names, as splits do; expected splits to be "
        "named train, val and test, or one of them as the data, or each class's images directly in its folder"
    )


def _names(folders: list[_Folder]) -> str:
    return shown([folder.name for folder in folders])
