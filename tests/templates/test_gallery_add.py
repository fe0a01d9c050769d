"""`maskgen templates add`, on product photos whose true outline is known."""

import json

import cv2
import numpy as np
import PIL.Image
import pytest

from maskgen.errors import MaskgenError
from maskgen.images import Photo, read_image
from maskgen.masking.masker import Masker
from maskgen.settings import MaskSettings
from maskgen.templates import find_templates, load_template, load_templates
from maskgen.templates.making.add import add_template
from maskgen.templates.making.cutout import cut_out
from maskgen.templates.making.fit import fit_template

WHITE, GREY, TABLE = (255, 255, 255), (226, 226, 228), (170, 130, 90)


def mask(name):
    """A built-in template, or a pleated rectangle that lies flat."""
    if not name.startswith("flat"):
        return load_templates(name)[0].pixels
    pixels = np.zeros((576, 672, 4), np.uint8)
    pixels[130:440, 50:620] = (243, 243, 243, 255)
    if name == "flat-blue":
        pixels[154:440, 70:600, :3] = (150, 200, 230)
    for row in (230, 290, 350):
        pixels[row : row + 6, 50:620, :3] -= 35
    pixels[140:440:8, [59, 60, 610, 611], :3] = pixels[140:142, 60:610:8, :3] = 200
    return pixels


def product_photo(name, ground, loops=(240, 240, 240), shadow=0.25, angle=0):
    """Return a photo with ear loops, a shadow and noise, and where the mask itself lies."""
    turn = cv2.getRotationMatrix2D((536, 438), angle, 1)
    pixels = np.pad(mask(name), [(150, 150), (200, 200), (0, 0)])
    cords = np.zeros(pixels.shape[:2], np.uint8)
    for x in (260, 812):
        cv2.ellipse(cords, (x, 425), (170, 90), 0, 0, 360, 255, 10, cv2.LINE_AA)
    pixels, cords = (cv2.warpAffine(part, turn, (1072, 876)) for part in (pixels, cords))
    fabric, cords = pixels[..., 3:] / 255, cords[..., None] / 255
    both = np.maximum(fabric, cords)[..., 0]
    behind = np.array(loops, float)
    if ground is not None:
        dark = shadow * cv2.GaussianBlur(np.roll(both, (15, 8), (0, 1)), (0, 0), 10)
        behind = cords * loops + (1 - cords) * ground * (1 - dark[..., None])
    colors = fabric * pixels[..., :3] + (1 - fabric) * behind
    if ground not in (None, WHITE):
        colors *= np.linspace(0.93, 1, 1072)[:, None]
        colors += np.random.default_rng(0).normal(0, 1.5, (876, 1072, 1))
    colors = colors.clip(0, 255).astype(np.uint8)
    if ground is None:
        return Photo(colors, opacity=(255 * both).astype(np.uint8)), fabric[..., 0] > 0.5
    jpeg = cv2.imencode(".jpg", colors, [cv2.IMWRITE_JPEG_QUALITY, 90])[1]
    return Photo(cv2.imdecode(jpeg, cv2.IMREAD_COLOR)), fabric[..., 0] > 0.5


@pytest.fixture
def photo(tmp_path):
    path = tmp_path / "My mask (1).png"
    PIL.Image.fromarray(mask("cloth-navy")).save(path)
    return path


@pytest.mark.parametrize(
    ("name", "ground", "more"),
    [
        ("surgical-blue", WHITE, {}),
        ("surgical-white", WHITE, {"shadow": 0.1}),
        ("kn95-white", GREY, {"angle": 9}),
        ("cloth-black", WHITE, {"loops": (25, 25, 25), "shadow": 0.4, "angle": -14}),
        ("pleated-gingham", GREY, {}),
        ("cup-teal", TABLE, {"shadow": 0.4}),
        ("flat-blue", WHITE, {"angle": 6}),
        ("flat-white", GREY, {"angle": -20}),
        ("flat-white", WHITE, {"shadow": 0.1}),
        ("kf94-white", None, {}),
    ],
)
def test_a_product_photo_becomes_a_mask_that_fits(name, ground, more, tmp_path, portrait, face):
    picture, truth = product_photo(name, ground, **more)
    found = cut_out(picture).pixels[..., 3] > 127
    assert (found & truth).sum() / truth.sum() > 0.96
    outside = cv2.distanceTransform((~truth).astype(np.uint8), cv2.DIST_L2, 5)
    assert (outside[found] > 4).mean() < 0.004, "shadow or background was kept"
    assert outside[found].max() < 20, "an ear loop was kept"

    planes = [picture.pixels] if picture.opacity is None else [picture.pixels, picture.opacity]
    PIL.Image.fromarray(np.dstack(planes)).save(tmp_path / "photo.png", compress_level=1)
    made = add_template(tmp_path / "photo.png", tmp_path / "mine")
    masker = Masker(MaskSettings(made, look="paper", face_jitter=0, mask_jitter=0))
    covered = masker.paint(portrait.copy(), face, masker.choose())
    opacity = np.zeros(portrait.shape[:2])
    opacity[covered.box] = covered.opacity
    x, y = np.rint(face.landmarks).astype(int).T
    assert opacity[y, x][[*range(30, 36), *range(48, 68)]].min() > 250
    assert opacity[y, x][6:11].min() > 127
    assert opacity[y, x][36:48].max() == 0


@pytest.mark.parametrize("angle", [0, 17])
def test_points_land_where_the_renderer_put_them(angle):
    truth = load_templates("surgical-blue")[0]
    made = fit_template("x", cut_out(product_photo("surgical-blue", None, angle=angle)[0]))

    def from_middle(template):
        return template.points - np.argwhere(template.pixels[..., 3] > 127).mean(axis=0)[::-1]

    assert np.linalg.norm(from_middle(made) - from_middle(truth), axis=1).max() < 25


@pytest.mark.parametrize("ground", [None, WHITE])
def test_straps_take_the_colour_of_the_trimmed_loops(ground):
    picture, _ = product_photo("cup-white", ground, loops=(220, 190, 40))
    assert fit_template("x", cut_out(picture)).straps.color == pytest.approx((220, 190, 40), abs=20)


def test_nothing_of_the_background_hides_under_the_transparency():
    pixels = fit_template("x", cut_out(product_photo("cup-teal", TABLE)[0])).pixels
    assert not pixels[pixels[..., 3] == 0].any()


def drawing(*polygons):
    pixels = np.full((400, 600, 3), 255, np.uint8)
    return cv2.fillPoly(pixels, [np.reshape(points, (-1, 2)) for points in polygons], (20, 90, 200))


@pytest.mark.parametrize(
    ("pixels", "cause"),
    [
        (None, "background is not plain"),
        (drawing(), "no mask stands out"),
        (drawing()[:20, :20], "too small"),
        (drawing([50, 50, 62, 50, 62, 62, 50, 62]), "no mask was found"),
        (drawing([40, 90, 260, 90, 150, 300], [340, 90, 560, 90, 450, 300]), "more than one"),
        (drawing([30, 160, 570, 160, 570, 250, 30, 250]), "not shaped like a mask"),
        (drawing([60, 60, 540, 60, 540, 130, 150, 340, 60, 340]), "two halves"),
    ],
)
def test_an_unusable_photo_is_refused_with_the_cause(pixels, cause, tmp_path, portrait):
    PIL.Image.fromarray(portrait if pixels is None else pixels).save(tmp_path / "photo.png")
    with pytest.raises(MaskgenError, match=rf"photo\.png: .*{cause}"):
        add_template(tmp_path / "photo.png", tmp_path / "mine")
    assert not (tmp_path / "mine").exists()


def test_add_then_correct_then_check(cli, photo, tmp_path):
    folder = tmp_path / "mine"
    result = cli("templates", "add", photo, "-o", folder)
    assert result.exit_code == 0, result.output
    picture, notes = folder / "My-mask-1.png", folder / "My-mask-1.json"
    assert find_templates(folder) == {"My-mask-1": picture}
    before = read_image(folder / "previews/My-mask-1.jpg")

    fields = json.loads(notes.read_text())
    fields["points"][0][1] += 40
    notes.write_text(json.dumps(fields))
    assert cli("templates", "check", picture).exit_code == 0
    changed = cv2.absdiff(read_image(folder / "previews/My-mask-1.jpg"), before) > 40
    assert changed[:, :672].sum() > 1000 and changed[:, 672:].sum() > 1000

    again = cli("templates", "add", photo, "-o", folder)
    assert again.exit_code == 1 and "already exists" in again.output
    assert load_template(picture).points.tolist() == fields["points"]
    assert cli("templates", "add", photo, "-o", folder, "--replace").exit_code == 0
    assert load_template(picture).points.tolist() != fields["points"]


def test_the_photo_itself_is_never_replaced(photo):
    photo = photo.rename(photo.with_name("mask.png"))
    before = photo.read_bytes()
    with pytest.raises(MaskgenError, match="would replace"):
        add_template(photo, photo.parent, replace=True)
    assert photo.read_bytes() == before


def test_a_numbered_template_of_the_same_name_is_noticed(photo, tmp_path):
    add_template(photo, tmp_path / "mine", "01-navy")
    with pytest.raises(MaskgenError, match=r"01-navy\.png"):
        add_template(photo, tmp_path / "mine", "navy")


@pytest.mark.parametrize("name", ["../up", "a/b", ".hidden", "", "a,b", "x" * 300])
def test_a_name_cannot_leave_the_folder_or_break_a_list(cli, photo, tmp_path, name):
    result = cli("templates", "add", photo, "-o", tmp_path / "mine", "--name", name)
    assert result.exit_code == 2
    assert list(tmp_path.iterdir()) == [photo]


def test_a_file_of_the_users_is_not_replaced_by_a_preview(cli, photo, tmp_path):
    (mine := tmp_path / "mine/previews/a.jpg").parent.mkdir(parents=True)
    mine.write_text("mine")
    command = "templates", "add", photo, "-o", tmp_path / "mine", "--name", "a"
    assert "--overwrite" in cli(*command).output
    assert mine.read_text() == "mine" and not (tmp_path / "mine/a.png").exists()
    assert cli(*command, "--overwrite").exit_code == 0
    PIL.Image.fromarray(read_image(mine)).save(mine)  # as 0.2.0 wrote it, with no signature
    assert cli("templates", "check", tmp_path / "mine").exit_code == 0
