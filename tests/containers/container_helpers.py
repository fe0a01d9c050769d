"""Write and read containers without maskgen's own code."""

import io
import struct
import tarfile
import zipfile

import webdataset
from helpers import write

MAGIC = bytes.fromhex("0a23d7ce")


def write_records(folder, records):
    """Write {key: (label or labels, image)} straight from the format's description."""
    data, index = b"", ""
    for key, (label, image) in records.items():
        many = label if isinstance(label, list) else []
        payload = struct.pack(f"<IfQQ{len(many)}f", len(many), 0 if many else label, key, 0, *many)
        payload += image
        index += f"{key}\t{len(data)}\n"
        data += MAGIC + struct.pack("<I", len(payload)) + payload + bytes(-len(payload) % 4)
    return write(folder, {"train.rec": data, "train.idx": index.encode()}) / "train.rec"


def read_records(folder):
    data, records = (folder / "train.rec").read_bytes(), {}
    for line in (folder / "train.idx").read_text().splitlines():
        key, offset = map(int, line.split("\t"))
        magic, length, flag, label = struct.unpack_from("<4sIIf", data, offset)
        assert magic == MAGIC
        labels = list(struct.unpack_from(f"<{flag}f", data, offset + 32))
        records[key] = (labels or label, data[offset + 32 + 4 * flag : offset + 8 + length])
    return records


def write_tar(path, members):
    path.parent.mkdir(exist_ok=True)
    with tarfile.open(path, "w:gz" if path.suffix == ".tgz" else "w") as tar:
        for name, content in members:
            entry = tarfile.TarInfo(name)
            if isinstance(content, str):
                entry.type, entry.linkname, content = tarfile.SYMTYPE, content, b""
            entry.size = len(content)
            tar.addfile(entry, io.BytesIO(content))
    return path


def write_zip(path, members):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members:
            entry = zipfile.ZipInfo(name)
            entry.external_attr = (0o120777 if isinstance(content, str) else 0o100644) << 16
            archive.writestr(entry, content, zipfile.ZIP_DEFLATED, 1)
    return path


def write_archive(path, members):
    return (write_zip if path.suffix == ".zip" else write_tar)(path, members)


def samples(folder):
    return list(webdataset.WebDataset(sorted(map(str, folder.glob("*.tar"))), shardshuffle=False))
