"""Reading images from a folder by class, an .npz, or the IDX files of MNIST and its kin. No test split is read."""

import gzip
import zipfile
import zlib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import psutil

from archscout.arrays import Array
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
        return _read_npz(path)
    if not path.is_dir():
        raise DataError(f"there is nothing at {path}; expected a folder of images by class, or an .npz")
    if found := sorted(file for file in path.glob("*train-images*idx3-ubyte*") if file.is_file()):
        labels = found[0].with_name(found[0].name.replace("images", "labels").replace("idx3", "idx1"))
        return Labelled(read_idx(found[0]), read_idx(labels)), None
    return _read_folder(path, size)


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


def _read_npz(file: Path) -> Splits:
    if not zipfile.is_zipfile(file):
        raise DataError(f"{file} is not an .npz; expected one from numpy.savez, or a folder of images by class")
    with np.load(file, allow_pickle=False) as archive:
        keys = {key.lower(): key for key in archive.files}

        def array(kinds: tuple[str, ...], splits: tuple[str, ...]) -> Array | None:
            names = (name.strip("_") for s in splits for k in kinds for name in (f"{k}_{s}", f"{s}_{k}"))
            if (key := next((keys[name] for name in names if name in keys), None)) is None:
                return None
            try:
                return archive[key]
            except (ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
                raise DataError(f"{key} in {file} cannot be read ({error}); expected numbers or text") from error

        arrays = [array(kinds, s) for s in ((*_TRAIN, ""), _VALIDATION) for kinds in (_IMAGE_KEYS, _LABEL_KEYS)]
    images, labels, held_images, held_labels = arrays
    if images is None or labels is None or (held_images is None) != (held_labels is None):
        raise DataError(
            f"{file} holds {shown(list(keys.values()))}; expected x and y, images and labels, or x_train and y_train, "
            "and both or neither of x_val and y_val"
        )
    held = None if held_images is None or held_labels is None else Labelled(held_images, held_labels)
    return Labelled(images, labels), held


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


def _split_folders(folder: Path) -> tuple[Path, Path | None]:
    named = {inner.name.lower(): inner for inner in _subfolders(folder)}
    train, held = (next((named[n] for n in names if n in named), None) for names in (_TRAIN, _VALIDATION))
    # "train" is also a class, beside "bus" and "car". A split has classes below it, or other splits beside it.
    others = named.keys() & {*_VALIDATION, *_TEST}
    if train and (others or not any(file.suffix.lower() in _SUFFIXES for file in train.iterdir())):
        return train, held
    if splits := sorted(name for name in others if _subfolders(named[name])):
        raise DataError(f"{folder} has the split {splits[0]!r} but no 'train'; expected the folder of training images")
    if len(named) == 1 and _subfolders(only := next(iter(named.values()))):
        raise DataError(f"{folder} has only the subfolder {only.name!r}; expected one for each class, so try {only}")
    return folder, None


def _read_folder(folder: Path, size: tuple[int, int] | None) -> Splits:
    require("PIL.Image", "torch")
    train_folder, held_folder = _split_folders(folder)
    train = _files_by_class(train_folder)
    files, labels = zip(*train, *(_files_by_class(held_folder) if held_folder else []), strict=True)
    sizes, grey = zip(*(_opened(file, _header) for file in files), strict=True)
    if size is None:
        size = sizes[0] if len(set(sizes)) == 1 and max(sizes[0]) <= _LARGEST_KEPT else (_USUAL_SIDE, _USUAL_SIDE)
    images = allocate((len(files), 1 if all(grey) else 3, *size))

    def load(row: int) -> None:
        images[row] = _opened(files[row], _pixels, images.shape[1:])

    with ThreadPoolExecutor(min(psutil.cpu_count() or 1, 8)) as pool:
        # In chunks, since a task for each small image takes as long as decoding it.
        chunks = [range(start, min(start + 64, len(files))) for start in range(0, len(files), 64)]
        list(pool.map(lambda rows: list(map(load, rows)), chunks))
    names, count = np.array(labels), len(train)
    return Labelled(images[:count], names[:count]), Labelled(images[count:], names[count:]) if held_folder else None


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
