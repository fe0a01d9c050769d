"""Which of a container's other files are copied."""

import base64
import io

import numpy as np
import PIL.Image
import pytest
from container_helpers import (
    samples,
    write_archive,
    write_tar,
)
from helpers import contents, encoded, head, statuses


@pytest.mark.parametrize("name", ["phone.tar", "phone_001.tar"])
def test_videos_and_sidecars_named_like_their_photos_stay_behind(apply, tmp_path, faces, name):
    files = {"jpg": faces[0], "MOV": b"unmasked video", "xmp": b"location"}
    members = [(f"IMG_{n}.{suffix}", data) for n in (1, 2) for suffix, data in files.items()]
    out = apply(write_tar(tmp_path / name, members))
    assert list(statuses(out).values()) == ["masked"] * 2
    assert not any(
        b"unmasked video" in data or b"location" in data for data in contents(out).values()
    )


def array_file(array):
    np.save(file := io.BytesIO(), array)
    return file.getvalue()


@pytest.mark.parametrize("name", ["a.zip", "00000.tar"])
def test_only_harmless_side_files_are_copied(apply, tmp_path, portrait, faces, name):
    kept = {"a.json": b'{"age": 3}', "a.pts": b"1 2\r\n", "a.md": "é".encode("utf-16")}
    kept |= {"a.emb.npy": array_file(np.ones(512, "f")), "a.depth.npy": array_file(np.eye(99))}
    left = ["a.mts", "a.jpg_original", "a.jpg.gz", "a.tar.zst", "a.pdf", "bare", "photo.txt"]
    left = dict.fromkeys(left, faces[1]) | {"a.npy": array_file(portrait[:99, :99])}
    left["a.face.npy"] = array_file(portrait[:48, :48] / np.float32(255))
    kept["a.points.npy"] = array_file(np.ones((1, 478, 3)))
    left["labelme.json"] = b'{"imageData": "%b"}' % base64.b64encode(faces[1])
    path = write_archive(tmp_path / name, sorted(({"a.jpg": faces[0]} | kept | left).items()))
    out = contents(apply(path, "--format", "folder"))
    assert out.keys() & (kept | left).keys() == kept.keys()
    assert all(out[name] == kept[name] for name in kept)


@pytest.mark.parametrize("format", ["webdataset", "folder"])
def test_side_pictures_are_copied_and_further_photos_masked(apply, tmp_path, portrait, format):
    photo = PIL.Image.fromarray(head(portrait))
    lifelike = np.array(photo.convert("L"))
    classes = PIL.Image.fromarray((np.indices((200, 200))[0] // 40).astype(np.uint8))
    maps = {
        "depth.png": encoded(lifelike.astype(np.uint16) * 4, "PNG"),
        "d.png": encoded(lifelike.astype(np.uint16) * 9, "PNG"),
        "mask.jpg": encoded(lifelike),
        "png": encoded(classes.convert("P"), "PNG"),
        "parts.tif": encoded(classes.convert("RGB"), "TIFF"),
    }
    photos = {"jpg": encoded(photo), "ir.png": encoded(lifelike, "PNG")}
    photos["nir.png"] = encoded(lifelike.astype(np.uint16) * 4, "PNG")
    photos["mask.png"] = encoded(photo, "PNG")
    shard = write_tar(tmp_path / "00000.tar", [(f"k.{e}", d) for e, d in (maps | photos).items()])
    out = apply(shard, "--format", format)
    assert statuses(out) == {f"k.{extension}": "masked" for extension in photos}
    files = samples(out)[0] if format == "webdataset" else contents(out)
    files = {name.removeprefix("k."): data for name, data in files.items()}
    assert all(files[extension] == data for extension, data in maps.items())


@pytest.mark.parametrize("word", ["normal", "uv", "flow", "seg", "depth", "heatmap"])
def test_a_photo_is_masked_whatever_its_name(apply, tmp_path, portrait, faces, word):
    photos = {"k.jpg": faces[0], f"k.{word}.jpg": faces[1]}
    photos["k.b.normal.png"] = encoded(head(portrait)[..., 1], "PNG")
    out = apply(write_tar(tmp_path / "00000.tar", photos.items()))
    assert statuses(out) == dict.fromkeys(photos, "masked")
    assert not set(samples(out)[0].values()) & set(photos.values())


def test_maps_in_colour_are_copied(apply, tmp_path, portrait, faces):
    relief = head(portrait)[..., 1]
    normals = np.dstack([relief / 128 - 1, relief / 256, np.ones(relief.shape)])
    normals /= np.linalg.norm(normals, axis=2, keepdims=True)
    maps = {
        "normal.jpg": encoded(np.uint8(127.5 * (normals + 1))),
        "depth.png": encoded(np.dstack([relief] * 3), "PNG"),
        "uv.jpg": encoded(np.uint8(np.dstack([*np.indices(relief.shape), 0 * relief]))),
    }
    members = [(f"k.{extension}", data) for extension, data in (maps | {"jpg": faces[0]}).items()]
    out = apply(write_tar(tmp_path / "00000.tar", members))
    assert statuses(out) == {"k.jpg": "masked"}
    assert maps.items() <= samples(out)[0].items()
