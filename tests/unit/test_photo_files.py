"""Each way of saving a photo gives the clean file's pixels, or a message that names the cause."""

import io
import struct
import zlib

import av
import cv2
import numpy as np
import pillow_heif
import pytest
from encoding import mux_frames
from hypothesis import given
from hypothesis import strategies as st
from PIL import ExifTags, Image, ImageCms
from PIL.TiffImagePlugin import IFDRational

from blender_facefit.core.photos.decode import read_photo
from blender_facefit.core.photos.sources import gather
from blender_facefit.core.values.errors import FaceFitError
from blender_facefit.core.values.job import Photo

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
Tag = ExifTags.Base
# What a camera stores for each EXIF orientation, from the standard's table of where row 0 and column 0 lie.
STORED = {
    1: lambda a: a,
    2: lambda a: a[:, ::-1],
    3: lambda a: a[::-1, ::-1],
    4: lambda a: a[::-1],
    5: lambda a: a.swapaxes(0, 1),
    6: lambda a: a[:, ::-1].swapaxes(0, 1),
    7: lambda a: a[::-1, ::-1].swapaxes(0, 1),
    8: lambda a: a[::-1].swapaxes(0, 1),
}
SRGB_TO_P3 = np.array([[0.8225, 0.1775, 0], [0.0332, 0.9668, 0], [0.0171, 0.0724, 0.9105]])
P3_COLORANTS = {b"rXYZ": (0.5151, 0.2412, -0.001), b"gXYZ": (0.292, 0.6922, 0.0419), b"bXYZ": (0.1571, 0.0666, 0.7841)}


@pytest.fixture(scope="module")
def clean(portraits):
    return np.asarray(Image.open(portraits[0]).resize((240, 320)))


def save(pixels, path, **options):
    image = pixels if isinstance(pixels, Image.Image) else Image.fromarray(np.ascontiguousarray(pixels))
    if path.suffix.lower() == ".heic":
        pillow_heif.from_pillow(image).save(path, **{"quality": 90, "chroma": 444, **options})
    else:
        image.save(path, **({"quality": 95} if path.suffix != ".tif" else {}), **options)
    return read_photo(Photo(path))


def difference(decoded, expected):
    assert decoded.size == expected.shape[1::-1]
    assert decoded.pixels.dtype == np.uint8
    return np.abs(decoded.pixels.astype(float) - expected).mean()


def exif(orientation=1, **tags):
    data = Image.Exif()
    data[Tag.Orientation] = orientation
    data[ExifTags.IFD.Exif] = {Tag[name]: value for name, value in tags.items()}
    return data.tobytes()


@pytest.mark.parametrize("suffix", [".JPG", ".png", ".HEIC", ".webp", ".avif", ".tif"])
@pytest.mark.parametrize("orientation", STORED)
def test_every_format_in_every_orientation(suffix, orientation, clean, tmp_path):
    decoded = save(STORED[orientation](clean), tmp_path / f"фото 写真 %d{suffix}", exif=exif(orientation))
    assert difference(decoded, clean) <= (0 if suffix in (".png", ".tif") else 3)


def test_the_content_counts_and_not_the_name(clean, tmp_path):
    assert difference(save(clean, tmp_path / "a.jpg", format="PNG"), clean) == 0


@pytest.mark.parametrize("suffix", [".png", ".tif"])
def test_sixteen_bits(suffix, clean, tmp_path):
    path = tmp_path / f"a{suffix}"
    for stored, expected in ((clean[..., ::-1], clean), (clean[..., 1], clean[..., 1:2])):
        cv2.imwrite(str(path), stored.astype(np.uint16) * 257)
        assert difference(read_photo(Photo(path)), expected) == 0


@pytest.mark.parametrize(
    ("mode", "name"), [("L", "a.jpg"), ("LA", "a.png"), ("CMYK", "a.jpg"), ("CMYK", "a.tif"), ("P", "a.png")]
)
def test_other_modes(mode, name, clean, tmp_path):
    image = Image.fromarray(clean).convert(mode)
    decoded = save(image, tmp_path / name)
    assert difference(decoded, np.asarray(image.convert("RGB"))) < 2
    assert decoded.opaque is None


def test_what_hides_under_transparency_is_never_seen(clean, tmp_path):
    alpha = np.full(clean.shape[:2], 255, np.uint8)
    alpha[:, :50] = 0
    one = save(np.dstack([clean, alpha]), tmp_path / "a.png")
    other = save(np.dstack([clean * (alpha[..., None] > 0), alpha]), tmp_path / "b.png")
    assert np.array_equal(one.pixels, other.pixels)
    assert np.array_equal(one.pixels[:, 50:], clean[:, 50:])
    assert np.array_equal(one.opaque, alpha > 0)


def in_display_p3(pixels):
    light = np.where(pixels < 11, pixels / 255 / 12.92, ((pixels / 255 + 0.055) / 1.055) ** 2.4) @ SRGB_TO_P3.T
    return (
        (255 * np.where(light < 0.0031308, 12.92 * light, 1.055 * light ** (1 / 2.4) - 0.055)).round().astype(np.uint8)
    )


@pytest.mark.parametrize("name", ["a.png", "a.jpg", "a.heic"])
@pytest.mark.parametrize("title", ["P3  ", "sRGB"])
def test_display_p3_by_profile_whatever_its_title(title, name, clean, tmp_path):
    profile = bytearray(ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes())
    for tag, xyz in P3_COLORANTS.items():
        (start,) = struct.unpack_from(">I", profile, profile.index(tag) + 4)
        struct.pack_into(">3i", profile, start + 8, *(round(value * 65536) for value in xyz))
    profile = bytes(profile).replace("sRGB".encode("utf-16-be"), title.encode("utf-16-be"))
    flat = np.full_like(clean, (200, 120, 90))
    assert difference(save(in_display_p3(flat), tmp_path / name), flat) > 4
    assert difference(save(in_display_p3(flat), tmp_path / name, icc_profile=profile), flat) < 1.5


def test_display_p3_by_number(tmp_path):
    flat = np.full((64, 64, 3), (200, 120, 90), np.uint8)
    tags = {"color_primaries": 12, "transfer_characteristics": 13, "matrix_coefficients": 6, "full_range_flag": 1}
    assert difference(save(in_display_p3(flat), tmp_path / "a.heic", **tags), flat) < 1.5


def test_display_p3_by_number_in_an_avif(tmp_path):
    flat = np.full((64, 64, 3), (200, 120, 90), np.uint8)
    with av.open(tmp_path / "a.avif", "w") as file:
        stream = file.add_stream("av1", width=64, height=64, color_primaries=12, color_trc=13, colorspace=6)
        mux_frames(file, stream, av.VideoFrame.from_ndarray(in_display_p3(flat)))
    assert difference(read_photo(Photo(tmp_path / "a.avif")), flat) < 2


def test_an_srgb_profile_changes_no_pixel(clean, tmp_path):
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    decoded = save(clean, tmp_path / "a.jpg", icc_profile=profile)
    assert difference(decoded, np.asarray(Image.open(tmp_path / "a.jpg"))) == 0


@pytest.mark.parametrize(
    ("space", "index", "is_adobe"), [(0xFFFF, "R03", True), (2, "R98", True), (1, "R03", False), (0xFFFF, "R98", False)]
)
def test_adobe_rgb_with_no_profile(space, index, is_adobe, tmp_path):
    """Pure red, a grey and a skin colour."""
    stored, tags = np.array([[[219, 0, 0], [150, 150, 150], [180, 119, 92]]], np.uint8), Image.Exif()
    tags[ExifTags.IFD.Exif] = {Tag.ColorSpace: space, ExifTags.IFD.Interop: {ExifTags.Interop.InteropIndex: index}}
    decoded = save(stored.repeat(16, 0).repeat(16, 1), tmp_path / "a.jpg", exif=tags.tobytes(), subsampling=0)
    expected = [[255, 0, 0], [151, 151, 151], [200, 120, 90]] if is_adobe else stored[0]
    assert np.abs(decoded.pixels[8, 8::16].astype(int) - expected).max() <= 2


@pytest.mark.parametrize(
    ("size", "tags", "expected"),
    [
        ((240, 320), {"FocalLengthIn35mmFilm": 26}, 26),
        ((240, 320), {"FocalLengthIn35mmFilm": 26, "ExifImageWidth": 4032, "ExifImageHeight": 3024}, 26),
        ((240, 240), {"FocalLengthIn35mmFilm": 26, "ExifImageWidth": 4032, "ExifImageHeight": 3024}, None),
        ((240, 290), {"FocalLengthIn35mmFilm": 26, "ExifImageWidth": 240, "ExifImageHeight": 290}, None),
        ((240, 320), {"FocalLengthIn35mmFilm": 0, "FocalLength": 0.0}, None),
        ((240, 320), {"FocalLength": 4.2}, None),
        ((240, 320), {}, None),
        (
            (300, 200),
            {"FocalLength": 50.0, "FocalPlaneXResolution": 6773.3, "ExifImageWidth": 6000, "ExifImageHeight": 4000},
            80,
        ),
        (
            (300, 200),
            {"FocalLength": 50.0, "FocalPlaneXResolution": 6773.3, "ExifImageWidth": 3000, "ExifImageHeight": 2000},
            None,
        ),
    ],
)
def test_the_focal_length_is_taken_only_where_it_can_be_believed(size, tags, expected, tmp_path):
    focal = save(Image.new("RGB", size), tmp_path / "a.jpg", exif=exif(**tags)).focal_mm
    assert (focal and round(focal)) == expected


@pytest.mark.parametrize("width", [5184, 2592, 1600])
def test_a_canon_photo_keeps_its_focal_length_when_it_is_resized(width, tmp_path):
    """The pitch is in Canon's form, for an APS-C sensor. The editor has recorded the new size."""
    pitch = {"FocalPlaneXResolution": IFDRational(5184000, 907), "FocalPlaneYResolution": IFDRational(3456000, 599)}
    tags = exif(FocalLength=50.0, ExifImageWidth=width, ExifImageHeight=width * 2 // 3, **pitch)
    assert save(Image.new("RGB", (300, 200)), tmp_path / "a.jpg", exif=tags).focal_mm == pytest.approx(80, abs=2)


def test_damaged_metadata_is_passed_over(clean, tmp_path):
    decoded = save(
        clean, tmp_path / "a.jpg", exif=b"Exif\0\0" + b"MM\0*\xff\xff\xff\xffrubbish", icc_profile=b"rubbish"
    )
    assert difference(decoded, clean) < 3


def huge_png():
    def chunk(content):
        return struct.pack(">I", len(content) - 4) + content + struct.pack(">I", zlib.crc32(content))

    return b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR" + struct.pack(">2I5B", 20000, 20000, 8, 2, 0, 0, 0)) + chunk(b"IDAT")


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.jpg", lambda jpeg: b"", "empty"),
        ("a.jpg", lambda jpeg: jpeg[: len(jpeg) // 2], "cut short"),
        ("a.jpg", lambda jpeg: b"<html>Not found</html>", "not a readable JPEG"),
        ("a.NEF", lambda jpeg: jpeg, "raw"),
        ("a.png", lambda jpeg: huge_png(), "limit of 250 megapixels"),
    ],
)
def test_an_unreadable_file_gets_its_cause(name, content, cause, portraits, tmp_path):
    (tmp_path / name).write_bytes(content(portraits[0].read_bytes()))
    with pytest.raises(FaceFitError, match=cause):
        read_photo(Photo(tmp_path / name))


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "AVIF", "TIFF"])
@given(changes=st.dictionaries(st.integers(0, 400), st.integers(0, 255), max_size=3), kept=st.integers(1, 4000))
def test_any_damage_gives_pixels_or_a_message(kind, changes, kept, clean, tmp_path_factory):
    stream = io.BytesIO()
    Image.fromarray(clean[::10, ::10]).save(stream, kind, exif=exif(6, FocalLengthIn35mmFilm=26))
    path = tmp_path_factory.getbasetemp() / "damaged"
    path.write_bytes(bytes(changes.get(place, byte) for place, byte in enumerate(stream.getvalue()[:kept])))
    try:
        decoded = read_photo(Photo(path))
    except FaceFitError as error:
        assert str(error)
    else:
        assert decoded.pixels.shape == (*decoded.size[::-1], 3)


def test_a_folder_gives_its_photos_once_and_in_order(tmp_path):
    photos = ["IMG_2.HEIC", "IMG_10.JPG", "lone.cr2"]
    clutter = [".DS_Store", "._IMG_2.HEIC", "IMG_2.AAE", "IMG_2.MOV", "IMG_10.CR2", "IMG_10.xmp", "Thumbs.db"]
    for name in photos + clutter:
        (tmp_path / name).write_bytes(b"x")
    (tmp_path / "old.jpg").mkdir()
    assert [photo.path.name for photo in gather([tmp_path, tmp_path / "IMG_10.JPG"])] == photos


def test_too_few_and_too_many_are_refused_before_decoding(tmp_path):
    with pytest.raises(FaceFitError, match="no photo or video"):
        gather([tmp_path])
    for number in range(501):
        (tmp_path / f"{number}.jpg").touch()
    with pytest.raises(FaceFitError, match="limit of 500"):
        gather([tmp_path])
