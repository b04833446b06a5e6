"""Labelled images, checked and split for training and validation."""

import hashlib
import json
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from archscout._arrays import Array, chunks
from archscout._imports import require
from archscout.errors import DataError, shown
from archscout.networks.training._data.split import by_turns, fingerprints, held_out
from archscout.networks.training._images.files import Labelled, Splits, read_images, read_test_images
from archscout.networks.training._images.pixels import Form, allocate

type ImageSource = str | PathLike[str] | tuple[Any, Any]
_MOST_CHANNELS = 4


@dataclass(frozen=True)
class ImageData:
    """Images are (n, channels, height, width), as bytes or float32. Labels are indices into `classes`."""

    train: Labelled
    validation: Labelled
    classes: list[Any]
    digest: str
    """Of the pixels and labels as they were read, in their order, which decides the split."""
    has_own_validation: bool
    white: int | None
    """What whole numbers of more than 8 bits were divided by, if any: 1 in arrays, white's level in files."""

    def describe_input(self) -> str:
        if self.white and self.white > 255:
            scale = f"pixel values divided by {self.white} (by 255 in 8-bit files)"
        elif self.train.images.dtype == np.uint8:
            scale = "pixel values divided by 255"
        else:
            scale = "scaled as the training data"
        return f"{'RGB, ' * (self.train.images.shape[1] == 3)}{scale}"


def load_images(
    source: ImageSource, *, image_size: tuple[int, int] | None, validation: float, max_images: int | None, seed: int
) -> ImageData:
    """`max_images` caps the training images; `validation` is the share held out where the source holds out none."""
    train, held, white = _read(source, image_size)
    classes, labels = np.unique(train.labels, return_inverse=True)
    if len(classes) < 2:
        raise DataError(f"the images have the classes {shown(classes.tolist())}; expected at least two")
    images, prints = train.images, fingerprints(train.images)
    digest = hashlib.sha256(json.dumps([classes.tolist(), images.shape, images.dtype.name]).encode())
    digest.update(prints.tobytes() + labels.astype("<i8").tobytes())

    has_own_validation = held is not None
    # Where all images are alike, as in a dry run on zeros, none gives away its label.
    can_leak = (prints != prints[0]).any()
    rows, _ = by_turns(labels, seed)
    if held is None:
        is_held = held_out(prints if can_leak else np.arange(len(prints)), labels, validation, seed)
        if not is_held.any():
            raise DataError(
                f"a share of {validation:g} of {len(labels):,} images ({len(np.unique(prints)):,} without copies) in "
                f"{len(classes):,} classes leaves none for validation; expected more images, or a larger validation"
            )
        held_rows = rows[is_held[rows]]
        held = Labelled(images[held_rows], labels[held_rows])
    else:
        held = _like_training("validation", held, images, classes.tolist())
        held_prints = fingerprints(held.images)
        digest.update(held_prints.tobytes() + held.labels.astype("<i8").tobytes())
        is_held = np.isin(prints, held_prints) & can_leak
        if lost := np.setdiff1d(classes, classes[labels[~is_held]]).tolist():
            raise DataError(
                f"every training image of the class {lost[0]!r} is in the validation split too; expected other "
                "images there, or no validation split, so that a share is held out"
            )

    rows = rows[~is_held[rows]][:max_images]
    train = Labelled(_resized(images[rows], image_size), labels[rows])
    held = Labelled(_resized(held.images, image_size), held.labels)
    return ImageData(train, held, classes.tolist(), digest.hexdigest()[:16], has_own_validation, white)


def load_test_images(source: ImageSource, data: ImageData, image_size: tuple[int, int] | None) -> Labelled:
    """The test split of a folder or file, or else the given arrays, in the form of the training images."""
    like = data.train.images
    if isinstance(source, str | PathLike):
        test = read_test_images(Path(source), Form(like.shape[1:], like.dtype, data.white), data.classes)
    else:
        test = Labelled(*source)
    images, labels = _checked(test)
    images = _as_pixels(images, None if like.dtype == np.uint8 else data.white)
    return _like_training("test", Labelled(_resized(images, image_size), labels), like, data.classes)


def _read(source: ImageSource, image_size: tuple[int, int] | None) -> Splits:
    if isinstance(source, str | PathLike):
        train, held, white = read_images(Path(source), image_size)
    elif isinstance(source, tuple | list) and len(source) == 2:
        train, held, white = Splits(Labelled(*source))
    else:
        raise DataError(f"the data is {shown(source)}; expected a folder, an .npz, or a pair of images and labels")
    splits = [_checked(split) for split in (train, held) if split]
    # For both splits at once, since the darker images of a deep data set may fit in bytes by chance.
    if all(_is_whole(images) for images, _ in splits) and not all(_fits_bytes(images) for images, _ in splits):
        white = 1
    splits = [Labelled(_as_pixels(images, white), labels) for images, labels in splits]
    return Splits(splits[0], splits[1] if held else None, white)


def _like_training(split: str, held: Labelled, images: Array, classes: list[Any]) -> Labelled:
    if held.images.shape[1:] != images.shape[1:] or held.images.dtype != images.dtype:
        found, expected = (f"{list(each.shape[1:])} of {each.dtype}" for each in (held.images, images))
        raise DataError(f"the {split} images are {found}; expected {expected}, as the training images are")
    index = {name: place for place, name in enumerate(classes)}
    if strangers := [name for name in held.labels.tolist() if name not in index]:
        raise DataError(f"the {split} images have the class {strangers[0]!r}; expected one of {shown(list(index))}")
    return Labelled(held.images, np.array([index[name] for name in held.labels.tolist()]))


def _checked(given: Labelled) -> Labelled:
    try:
        images, labels = np.asarray(given.images), np.asarray(given.labels)
    except ValueError as error:
        raise DataError("the images or labels differ in shape; expected an array of each") from error
    images, labels = _channels_first(images), _as_classes(labels)
    if len(images) != len(labels):
        raise DataError(f"there are {len(images):,} images and {len(labels):,} labels; expected as many of each")
    return Labelled(images, labels)


def _channels_first(images: Array) -> Array:
    if images.ndim not in (3, 4) or not images.size or images.dtype.kind not in "buif":
        raise DataError(
            f"the images are {list(images.shape)} of {images.dtype}; expected numbers as [n, height, width], "
            "[n, height, width, channels] or [n, channels, height, width]"
        )
    if images.ndim == 3:
        return images[:, None]
    first, middle, last = images.shape[1:]
    if min(first, last) <= _MOST_CHANNELS:
        is_last = last < first
    elif middle in (first, last):  # With many bands, the two equal sides are the image's.
        is_last = middle != last
    else:
        raise DataError(f"the images are {list(images.shape)}, so any side may be the channels; expected square images")
    return images.transpose(0, 3, 1, 2) if is_last else images


def _is_whole(images: Array) -> bool:
    return images.dtype.kind in "ui"


def _fits_bytes(images: Array) -> bool:
    return _is_whole(images) and images.min() >= 0 and images.max() <= 255


def _as_pixels(images: Array, white: int | None) -> Array:
    """Bytes stay bytes in any case, since beside deeper values their scale is unknown."""
    if white and _is_whole(images) and images.dtype != np.uint8:
        return np.divide(images, white, dtype=np.float32)
    if _fits_bytes(images):
        return images.astype(np.uint8, copy=False)
    with np.errstate(over="ignore"):
        images = images.astype(np.float32, copy=False)
    if not np.isfinite([images.min(), images.max()]).all():
        row = np.isfinite(images).all(axis=(1, 2, 3)).argmin()
        raise DataError(f"image {row} has a value that is NaN or infinite; expected finite numbers")
    return images


def _as_classes(labels: Array) -> Array:
    if labels.ndim == 2 and labels.shape[1] == 1:
        labels = labels[:, 0]
    elif labels.ndim == 2 and np.isin(labels, (0, 1)).all() and (labels.sum(axis=1) == 1).all():
        labels = labels.argmax(axis=1)
    if labels.ndim != 1:
        raise DataError(f"the labels are {list(labels.shape)}; expected one class for each image")
    if labels.dtype.kind == "f":
        if (odd := ~np.isfinite(labels) | (labels != np.floor(labels))).any():
            raise DataError(f"label {odd.argmax()} is {labels[odd][0]}; expected a whole number or a name")
        return labels.astype(np.int64)
    return labels if labels.dtype.kind in "bui" else labels.astype(str)


def _resized(images: Array, size: tuple[int, int] | None) -> Array:
    """Cropped about the centre to the proportions of `size`, then scaled, as image files are."""
    if size is None or images.shape[2:] == size:
        return images
    torch = require("torch", "torch")
    scale = min(have / want for have, want in zip(images.shape[2:], size, strict=True))
    top, left = (round((have - want * scale) / 2) for have, want in zip(images.shape[2:], size, strict=True))
    images = images[:, :, top : images.shape[2] - top, left : images.shape[3] - left]
    result = allocate((*images.shape[:2], *size), images.dtype)
    for rows in chunks(len(images), 256):
        batch = torch.tensor(images[rows]).float()
        batch = torch.nn.functional.interpolate(batch, size, mode="bilinear", antialias=True)
        result[rows] = (batch.round() if images.dtype == np.uint8 else batch).numpy()
    return result
