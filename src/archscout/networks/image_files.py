"""Reading images from a folder by class, an .npz, or the IDX files of MNIST and its kin."""

import gzip
import zipfile
import zlib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import psutil

from archscout.arrays import Array, chunks
from archscout.errors import DataError, shown
from archscout.extras import require

_TRAIN, _VALIDATION, _TEST = ("train", "training"), ("val", "valid", "validation"), ("test", "testing")
_IMAGE_KEYS, _LABEL_KEYS = ("x", "images", "data"), ("y", "labels", "targets", "target")
_SUFFIXES = {".png", ".jpg", ".jpeg", ".jfif", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".avif", ".pgm", ".ppm"}
_LARGEST_KEPT, _USUAL_SIDE = 96, 64
_EXIF_ORIENTATION, _QUARTER_TURNS = 274, (5, 6, 7, 8)


class Labelled(NamedTuple):
    images: Array
    labels: Array


Splits = tuple[Labelled, Labelled | None]
"""The training images, and the validation images if the source has its own."""


def read_images(path: Path, size: tuple[int, int] | None) -> Splits:
    """`size` applies to image files, which are resized as they are read."""
    if path.is_file():
        train = _read_npz(path, (*_TRAIN, ""), "x and y, images and labels, or x_train and y_train")
        assert train is not None
        return train, _read_npz(path, _VALIDATION, None)
    if not path.is_dir():
        raise DataError(f"there is nothing at {path}; expected a folder of images by class, or an .npz")
    if idx := _read_idx_pair(path, "train"):
        return idx, None
    return _read_folder(path, size)


def read_test_images(path: Path, shape: tuple[int, ...]) -> Labelled:
    """The one reader of a test split. Image files are brought to `shape`."""
    if path.is_file():
        found = _read_npz(path, _TEST, None)
    else:
        found = _read_idx_pair(path, "t10k") or _read_idx_pair(path, "test")
        if not found and (folder := _named_subfolder(path, _TEST)):
            found = _decoded(_files_by_class(folder), shape)
    if found is None:
        raise DataError(f"{path} has no test split; expected x_test and y_test, or a subfolder 'test'")
    return found


def _read_idx_pair(folder: Path, split: str) -> Labelled | None:
    for file in sorted(folder.glob(f"*{split}-images*idx3-ubyte*")):
        if file.is_file() and not _is_hidden(file.name):
            labels = file.with_name(file.name.replace("images", "labels").replace("idx3", "idx1"))
            return Labelled(read_idx(file), read_idx(labels))
    return None


def read_idx(file: Path) -> Array:
    """An array of bytes: 0, 0, 8, the number of axes, each axis as a big-endian 32-bit number, then the values."""
    try:
        content = gzip.decompress(file.read_bytes()) if file.suffix == ".gz" else file.read_bytes()
        if content[:3] != b"\0\0\x08":
            raise ValueError("it has another header")
        return np.frombuffer(content, np.uint8, offset=4 + 4 * content[3]).reshape(
            np.frombuffer(content, ">u4", content[3], 4)
        )
    except (OSError, EOFError, ValueError, IndexError, zlib.error) as error:
        raise DataError(f"{file} cannot be read ({error}); expected an IDX file of bytes") from error


def _read_npz(file: Path, splits: tuple[str, ...], required: str | None) -> Labelled | None:
    """One split, under any of its usual names. `required` says what is expected, where it must be there."""
    if not zipfile.is_zipfile(file):
        raise DataError(f"{file} is not an .npz; expected one from numpy.savez, or a folder of images by class")
    with np.load(file, allow_pickle=False) as archive:
        keys, found = {key.lower(): key for key in archive.files}, []
        for kinds in (_IMAGE_KEYS, _LABEL_KEYS):
            names = (name.strip("_") for s in splits for k in kinds for name in (f"{k}_{s}", f"{s}_{k}"))
            found += [keys[name] for name in names if name in keys][:1]
        if not found and not required:
            return None
        if len(found) < 2:
            expected = required or f"both images and labels for {splits[0]}, as x_{splits[0]} and y_{splits[0]}"
            raise DataError(f"{file} holds {shown(archive.files)}; expected {expected}")
        try:
            return Labelled(*(archive[key] for key in found))
        except (ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
            raise DataError(f"{file} cannot be read ({error}); expected arrays of numbers or text") from error


def _is_hidden(name: str) -> bool:
    return name.startswith(".") or name in ("__MACOSX", "__pycache__", "@eaDir")


def _subfolders(folder: Path) -> list[Path]:
    return sorted(inner for inner in folder.iterdir() if inner.is_dir() and not _is_hidden(inner.name))


def _files_by_class(folder: Path) -> list[tuple[Path, str]]:
    found = [
        (file, inner.name)
        for inner in _subfolders(folder)
        for file in sorted(inner.rglob("*"))
        if file.suffix.lower() in _SUFFIXES and not any(map(_is_hidden, file.relative_to(inner).parts))
    ]
    if not found:
        raise DataError(f"{folder} has no images in subfolders; expected a subfolder for each class, as in cat/1.png")
    return found


def _named_subfolder(folder: Path, names: tuple[str, ...]) -> Path | None:
    return next((inner for inner in _subfolders(folder) if inner.name.lower() in names), None)


def _split_folders(folder: Path) -> tuple[Path, Path | None]:
    train, held, test = (_named_subfolder(folder, names) for names in (_TRAIN, _VALIDATION, _TEST))
    # "train" is also a class, beside "bus" and "car". A split has classes below it, or other splits beside it.
    if train and (held or test or not any(file.suffix.lower() in _SUFFIXES for file in train.iterdir())):
        return train, held
    if split := test or (held if held and _subfolders(held) else None):
        raise DataError(f"{folder} has the split {split.name!r} but no 'train'; expected the training images there")
    if len(inner := _subfolders(folder)) == 1 and _subfolders(inner[0]):
        raise DataError(f"{folder} has one subfolder; expected one for each class, so try {inner[0]}")
    return folder, None


def _read_folder(folder: Path, size: tuple[int, int] | None) -> Splits:
    require("PIL.Image", "torch")
    train_folder, held_folder = _split_folders(folder)
    train, held = _files_by_class(train_folder), _files_by_class(held_folder) if held_folder else []
    sizes, grey = zip(*(_opened(file, _header) for file, _ in train), strict=True)
    if size is None:
        size = sizes[0] if len(set(sizes)) == 1 and max(sizes[0]) <= _LARGEST_KEPT else (_USUAL_SIDE, _USUAL_SIDE)
    shape = (1 if all(grey) else 3, *size)
    return _decoded(train, shape), _decoded(held, shape) if held else None


def _decoded(files: list[tuple[Path, str]], shape: tuple[int, ...]) -> Labelled:
    images = allocate((len(files), *shape))

    def load(rows: slice) -> None:
        images[rows] = [_opened(file, _pixels, shape) for file, _ in files[rows]]

    # In chunks, since handing a small image to a thread takes as long as decoding it.
    with ThreadPoolExecutor(min(psutil.cpu_count() or 1, 8)) as pool:
        list(pool.map(load, chunks(len(files), 64)))
    return Labelled(images, np.array([name for _, name in files]))


def allocate(shape: tuple[int, ...], dtype: Any = np.uint8) -> Array:
    needed, free = np.prod(shape, dtype=float) * np.dtype(dtype).itemsize, psutil.virtual_memory().available
    if needed > free / 2:
        raise DataError(
            f"{shape[0]:,} images of {list(shape[1:])} take {needed / 1e9:.1f} GB, and {free / 1e9:.1f} GB is free; "
            "expected at most half of that, so set a smaller image_size"
        )
    return np.empty(shape, dtype)


def _opened(file: Path, read: Any, *arguments: Any) -> Any:
    from PIL import Image

    try:
        with Image.open(file) as image:
            return read(image, *arguments)
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise DataError(f"{file} cannot be read ({error}); expected an image, so repair or remove it") from error


def _header(image: Any) -> tuple[tuple[int, int], bool]:
    """The height and width, upright, and whether it is grey."""
    # A PNG would be decoded whole to look for EXIF that is not in its header.
    turned = "exif" in image.info and image.getexif().get(_EXIF_ORIENTATION) in _QUARTER_TURNS
    return image.size if turned else image.size[::-1], image.mode in ("1", "L", "LA", "F") or image.mode[0] == "I"


def _pixels(image: Any, shape: tuple[int, int, int]) -> Array:
    from PIL import Image, ImageOps

    channels, height, width = shape
    image.draft(None, (2 * max(height, width),) * 2)  # A large JPEG decodes several times faster at a smaller scale.
    ImageOps.exif_transpose(image, in_place=True)
    if image.mode == "F":
        raise ValueError("its pixels are floats, whose range is unknown; an .npz can hold those")
    if image.mode[0] == "I":
        image = Image.fromarray((np.asarray(image).clip(0, 65535) >> 8).astype(np.uint8))  # `convert` would clip.
    if image.has_transparency_data:
        # On grey, both a black drawing and a white one stay visible.
        image = Image.alpha_composite(Image.new("RGBA", image.size, "grey"), image.convert("RGBA"))
    image = image.convert("L" if channels == 1 else "RGB")
    if image.size != (width, height):
        image = ImageOps.fit(image, (width, height), Image.Resampling.BILINEAR)
    return np.asarray(image).reshape(height, width, channels).transpose(2, 0, 1)
