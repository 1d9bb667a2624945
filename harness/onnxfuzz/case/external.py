"""Finding and copying a model's external data, which may lie only in or below the model's folder."""

import shutil
from collections.abc import Iterator
from pathlib import Path

import onnx

from onnxfuzz.case.origin import Origin
from onnxfuzz.case.weights import Extent
from onnxfuzz.errors import BadInput


def external_extent(tensor: onnx.TensorProto, file: Path) -> Extent:
    """Where the external data of a tensor of `file` lies: in that file's folder, or below it.

    A download cache keeps all its files in one folder under their hashes, and links to them by their names.
    So a link may also lead to the folder where `file` itself really is.
    """
    entries = external_entries(tensor)
    location = entries.get("location", "")
    what = f"the external data {location!r} of tensor {tensor.name!r}"
    try:
        named, folder = Path(location), file.parent.resolve()
        source = (folder / named).resolve()
        cached = (
            source.parent == file.resolve().parent and not named.is_absolute() and ".." not in named.parts
        )
        if not (source.is_relative_to(folder) or cached):
            raise BadInput(f"{what} lies outside the model's folder")
        if not source.is_file():
            raise BadInput(f"{what} is missing")
        offset = int(entries.get("offset", 0))
        available = source.stat().st_size - offset
        length = int(entries.get("length", available))
    except (ValueError, TypeError, RuntimeError) as error:
        raise BadInput(f"{what} is described wrongly: {error}") from error
    if offset < 0 or not 0 <= length <= available:
        raise BadInput(f"{what} is cut short")
    return Extent(source, offset, length)


def copy_model(origin: Origin, target: Path) -> None:
    """Copy a model so that what is external stays external.

    The data files are renamed, since a name that the model chose could be that of a script.
    """
    proto = onnx.ModelProto.FromString(origin.path.read_bytes())
    names = {location: f"external_{index}.data" for index, location in enumerate(origin.locations)}
    for location, name in names.items():
        shutil.copyfile(origin.path.parent / location, target.with_name(name))
    for tensor in all_tensors(proto):
        for entry in tensor.external_data:
            if entry.key == "location" and entry.value in names:
                entry.value = names[entry.value]
    target.write_bytes(proto.SerializeToString())


def external_entries(tensor: onnx.TensorProto) -> dict[str, str]:
    return {entry.key: entry.value for entry in tensor.external_data}


def all_tensors(proto: onnx.ModelProto) -> Iterator[onnx.TensorProto]:
    """Yield every tensor anywhere in the model.

    A runtime would follow an external reference in any of them.
    """
    pending = [proto]
    while pending:
        message = pending.pop()
        if isinstance(message, onnx.TensorProto):
            yield message
        elif not isinstance(message, onnx.ValueInfoProto):
            for field, value in message.ListFields():
                if field.message_type is not None:
                    pending.extend([value] if hasattr(value, "ListFields") else value)
