# mypy: disable-error-code="valid-type"
"""What the .blend stores. A person is a collection, and their project is its `facefit` property.

The names of these properties, their defaults and the numbers of their choices are part of the stored format: see
docs/formats.md. This is loaded when the add-on is enabled, so it imports no numpy.
"""

from collections.abc import Callable
from typing import Any

import bpy
from bpy.props import (
    BoolProperty,
    CollectionProperty,
    EnumProperty,
    FloatProperty,
    FloatVectorProperty,
    IntProperty,
    IntVectorProperty,
    PointerProperty,
    StringProperty,
)
from bpy.types import Collection, Image, Object, PropertyGroup

from ...core.values import hairstyle
from ...core.values.figure import AGES, FACE_CONTROLS, HEIGHTS_M, Figure
from .destinations import DESTINATIONS

FORMAT_VERSION = 5
SEGMENT_NAMES = ("Eyes", "Nose", "Mouth", "Surround")
BODY_KINDS = [
    ("head", "None", "The head alone, ending at the neck", 0),
    ("bust", "Bust", "Clothed shoulders and chest under the head", 1),
    ("full", "Full", "A whole clothed body with a humanoid skeleton, standing on the ground", 2),
]
RELATIVE_PATH = {"PATH_SUPPORTS_BLEND_RELATIVE"} if bpy.app.version >= (4, 5) else set()
# What a change of a control sets off. `events` fills it in, since the code behind it builds on these properties.
REACTIONS: dict[str, Callable[[Any, bpy.types.Context], None]] = {}


def _control(kind: Callable[..., Any], name: str, description: str, **options: Any) -> Any:
    """A property that the artist sets. None can be animated."""
    return kind(name=name, description=description, **{"options": set(), **options})


def _colour(name: str, description: str, linear: tuple[float, float, float], **options: Any) -> Any:
    return _control(FloatVectorProperty, name, description, subtype="COLOR", min=0, max=1, default=linear, **options)


def _style(name: str, description: str, choices: tuple[str, ...]) -> Any:
    return _control(EnumProperty, name, description, items=[(one, one.title(), "", i) for i, one in enumerate(choices)])


def _seconds(name: str, description: str, **options: Any) -> Any:
    return _control(FloatProperty, name, description, min=0, subtype="TIME_ABSOLUTE", step=1, **options)


def _calls(reaction: str) -> Callable[[PropertyGroup, bpy.types.Context], None]:
    """An update callback that passes the person on to one of the `REACTIONS`."""
    return lambda self, context: REACTIONS[reaction](self.id_data.facefit, context)


_remerge, _reshape = _calls("remerge"), _calls("reshape")


def _strength() -> Any:
    about = "0 is the average face, 1 is what the photos show, and more exaggerates it"
    return _control(FloatProperty, "Strength", about, default=1, min=0, max=4, soft_max=2, update=_reshape)


def _lock() -> Any:
    return _control(
        BoolProperty, "Lock", "Keep this region as it is through fits, pins and sliders", update=_calls("lock")
    )


class FaceFitRating(PropertyGroup):
    """One photo's fit in one segment."""

    force: _control(
        EnumProperty,
        "Force",
        "Whether this photo's fit counts in this segment",
        items=[
            ("AUTO", "Auto", "Let its score decide", "SORTSIZE", 0),
            ("IN", "In", "Always use this fit here", "CHECKMARK", 1),
            ("OUT", "Out", "Never use this fit here", "X", 2),
        ],
        update=_remerge,
    )
    rank: IntProperty(default=-1)  # from 0; -1 where dropped
    weight: FloatProperty()
    score: FloatProperty()  # by the segment's measure


class FaceFitPhoto(PropertyGroup):
    path: _control(StringProperty, "File", "The photo or video", subtype="FILE_PATH", options=RELATIVE_PATH)
    beside: StringProperty()  # the same path, relative to the .blend as it was last saved
    frame: IntProperty(default=-1)  # of a video
    digest: StringProperty()  # the SHA-256 of the file that all the rest is about
    packed: PointerProperty(type=Image)  # read in place of the file
    use: _control(BoolProperty, "Use", "Use this photo", default=True, update=_remerge)
    for_shape: _control(BoolProperty, "Shape", "Let this photo shape the head", default=True, update=_remerge)
    for_texture: _control(BoolProperty, "Texture", "Take the texture from this photo too", default=True)
    lock_focal: _control(BoolProperty, "Lock Focal Length", "Use this focal length instead of estimating it")
    focal_mm: _control(FloatProperty, "Focal Length", "35 mm equivalent, in millimetres", default=50, min=8, max=2000)
    face: FloatVectorProperty(size=2, default=(-1, -1))  # a pixel on the chosen face
    pins: StringProperty(default="{}")  # JSON: the pins on each topology
    disabled_landmarks: StringProperty(default="[]")  # JSON
    mask: StringProperty()  # a record, as `schema` writes them
    unmask: StringProperty()  # a record of where the artist has erased the automatic mask
    marks_aside: StringProperty(default="{}")  # JSON: by digest, the pins and masks on the file's earlier pictures
    ratings: CollectionProperty(type=FaceFitRating)

    size: IntVectorProperty(size=2)  # zero where the file could not be read
    reason: StringProperty()  # why it was skipped
    fit: StringProperty()  # a record
    fit_inputs: StringProperty()  # a digest of all that the fit depends on
    pose: StringProperty()  # a record of how the head appears in it
    posed: BoolProperty()  # whether a fit gave that pose, rather than the artist
    score: FloatProperty()  # the whole face's normal distance in degrees; 0 where the fit is not in the merge
    grade: StringProperty()  # "good", "fair" or "poor"; empty with no fit
    grade_reason: StringProperty()
    hidden: StringProperty()  # a record of the automatic mask

    slot: IntProperty()  # its place in the gallery
    image: PointerProperty(type=Image)  # shows the person alone, and is blank until a fit has found them
    plane: PointerProperty(type=Object)
    camera: PointerProperty(type=Object)  # lines the head up on the photo
    fit_object: PointerProperty(type=Object)
    fit_camera: PointerProperty(type=Object)


class FaceFitSegment(PropertyGroup):
    measure: _control(
        EnumProperty,
        "Measure",
        "How the fits are scored in this segment. Lower is better",
        items=[
            ("normal", "Normal", "Mean angle to the average face's normals, in degrees", 0),
            ("weighted_normal", "Weighted Normal", "The same angle, counting most where faces vary least", 1),
            ("mahalanobis", "Mahalanobis", "How unlikely the face is under the model", 2),
            ("euclidean", "Euclidean", "Distance from the average face", 3),
            ("image", "Image", "Colour difference between the fit and its photo", 4),
        ],
        update=_remerge,
    )
    use_threshold: _control(
        BoolProperty, "Own Threshold", "Drop fits by your threshold instead of the model's", update=_remerge
    )
    threshold: _control(FloatProperty, "Threshold", "Drop fits that score more", default=11, min=0, update=_remerge)
    count: _control(IntProperty, "Count", "Keep this many of the best fits. 0 keeps all", min=0, update=_remerge)
    strength: _strength()
    locked: _lock()


class FaceFitRegion(PropertyGroup):
    """The ears, the skull or the neck. No fit is ranked there."""

    strength: _strength()
    locked: _lock()


def _slider(name: str, description: str, limits: tuple[float, float], **options: Any) -> Any:
    options |= {"min": limits[0], "max": limits[1], "default": getattr(Figure, name.lower())}
    return _control(FloatProperty, name, description, update=_calls("body"), **options)


class FaceFitFigure(PropertyGroup):
    """The body's sliders, named as in the core's `Figure`."""

    height: _slider("Height", "From the soles to the top of the skull, in metres", HEIGHTS_M, step=1)
    build: _slider("Build", "From thin to heavy", (-1, 1))
    age: _slider("Age", "The body's age in years. The face does not change", AGES, step=100, precision=0)
    sex: _slider("Sex", "The body's shape, from female at 0 to male at 1", (0, 1))
    top_colour: _colour("Top", "The sweater's colour", Figure.top_colour, update=_calls("clothes"))
    trousers_colour: _colour("Trousers", "The trousers' colour", Figure.trousers_colour, update=_calls("clothes"))


class FaceFitFace(PropertyGroup):
    """The plain shape controls."""

    __annotations__ = {
        name: _control(FloatProperty, name.replace("_", " ").title(), about, min=-1, max=1, update=_calls("face"))
        for name, (about, _) in FACE_CONTROLS.items()
    }


def _take_density(person: PropertyGroup, context: bpy.types.Context) -> None:
    person.density = DESTINATIONS[person.destination].density or person.density


class FaceFitAvatar(PropertyGroup):
    """What a VRM file says about the avatar, named as in the core's `AvatarTerms`."""

    title: _control(StringProperty, "Name", "The avatar's name. Leave it empty for the name of the collection")
    author: _control(StringProperty, "Author", "Who made the avatar")
    users: _control(
        EnumProperty,
        "Performers",
        "Who may appear as this avatar",
        items=[
            ("author", "Only the Author", "Nobody else may use it", 0),
            ("licensed", "With Permission", "Those whom the author has given a licence", 1),
            ("everyone", "Everyone", "Anyone who has the file", 2),
        ],
    )
    use: _control(
        EnumProperty,
        "Use",
        "Whether the avatar may be used to make money",
        items=[
            ("non-profit", "Not for Profit", "By individuals, and not for profit", 0),
            ("profit", "For Profit", "By individuals, for profit too", 1),
            ("corporate", "By Companies", "By companies too", 2),
        ],
    )
    redistribution: _control(BoolProperty, "May Be Passed On", "Others may redistribute the file")
    modification: _control(BoolProperty, "May Be Changed", "Others may modify the avatar")


class FaceFitPerson(PropertyGroup):
    version: IntProperty()  # of the format; 0 on a collection that is no person
    photos: CollectionProperty(type=FaceFitPhoto)
    active: _control(IntProperty, "Photo", "The selected photo", update=_calls("select"))
    segments: CollectionProperty(type=FaceFitSegment)
    ears: PointerProperty(type=FaceFitRegion)
    skull: PointerProperty(type=FaceFitRegion)
    neck: PointerProperty(type=FaceFitRegion)

    model: _control(
        EnumProperty,
        "Model",
        "The morphable model that is fitted to the photos",
        items=[
            ("makehuman", "MakeHuman", "A light quad head with ears, eyes and teeth (CC0)", 0),
            ("ict", "ICT-FaceKit", "A dense head learned from scans (MIT), downloaded on first use", 1),
            ("FILE", "Own File", "A FLAME (.pkl) or Basel (.h5) model that you have a licence for", 2),
        ],
    )
    model_file: _control(
        StringProperty, "File", "A FLAME .pkl or Basel .h5 file", subtype="FILE_PATH", options=RELATIVE_PATH
    )
    method: _control(
        EnumProperty,
        "Method",
        "How the photos become one head",
        items=[
            ("full", "Merge and Refine", "Merge the best segments, then refine the head against all photos", 0),
            ("merge", "Merge", "Fit each photo alone and merge the best segments", 1),
            ("joint", "Joint", "Fit one head to all photos at once", 2),
        ],
    )
    landmarker: _control(
        EnumProperty,
        "Landmarker",
        "The network that finds the face's landmarks",
        items=[
            ("face-mesh", "Face Mesh", "MediaPipe's Face Mesh", 0),
            ("face-landmarker", "Face Landmarker", "MediaPipe's newer Face Landmarker", 1),
        ],
    )
    matcher: _control(
        EnumProperty,
        "Matcher",
        "How skin is matched between photos",
        items=[
            ("flow", "Optical Flow", "Dense optical flow", 0),
            ("vgg16", "VGG16", "Features of the VGG16 network, a large download on first use", 1),
        ],
    )
    stiffness: _control(
        FloatProperty,
        "Stiffness",
        "How hard the next fit or drag is pulled towards the average face",
        default=1,
        min=0.05,
        max=20,
    )
    same_expression: _control(BoolProperty, "Same Expression", "All photos were taken at the same moment")
    same_camera: _control(BoolProperty, "Same Camera", "All photos were taken with one lens, uncropped")
    use_eye_distance: _control(BoolProperty, "Measured Eye Distance", "Set the head's size from a measurement")
    eye_distance_mm: _control(
        FloatProperty, "Eye Distance", "Between the pupils, in millimetres", default=63, min=35, max=90, precision=1
    )
    hair: _control(
        EnumProperty,
        "Hair",
        "What the next Reconstruct makes of the hair",
        items=[
            ("mesh", "Mesh", "An object of its own, with the outline that the photos show", 0),
            ("painted", "Painted", "Only paint it on the scalp", 1),
            ("none", "None", "A clean scalp, for hair of your own", 2),
            ("curves", "Curves", "The mesh, under hair curves that are ready to comb", 3),
        ],
    )
    hair_length: _style("Length", "How long the next Reconstruct makes the hair", hairstyle.LENGTHS)
    hair_curl: _style("Curl", "How curly the next Reconstruct makes the hair", hairstyle.CURLS)
    hair_parting: _style("Parting", "Where the hair is parted, on the person's own left or right", hairstyle.PARTINGS)
    hair_tie: _style("Tie", "How the hair is tied, if no photo shows it", hairstyle.TIES)
    headwear: _style("Headwear", "Auto keeps a headscarf on, and takes a hat off", hairstyle.HEADWEARS)
    symmetry: _control(
        FloatProperty, "Symmetry", "Even out the two sides", min=0, max=1, subtype="FACTOR", update=_reshape
    )
    teeth_size: _control(FloatProperty, "Teeth", "The size of the teeth", default=1, min=0.8, max=1.2, update=_reshape)
    texture_size: _control(
        EnumProperty,
        "Size",
        "The side of the texture maps",
        items=[(str(1024 * k), f"{k}K", f"{1024 * k} pixels square", n) for n, k in enumerate((1, 2, 4, 8))],
        default="2048",
    )
    texture_photo: _control(StringProperty, "Only From", "Project this one photo. Leave it empty to blend them all")
    texture_from_best: _control(
        BoolProperty, "Only the Best Photo", "Project just the best-rated photo instead of blending them all"
    )
    keep_light: _control(BoolProperty, "Keep the Photos' Light", "Leave shading and highlights in the texture")
    use_teeth_colour: _control(BoolProperty, "Own Teeth Colour", "Give the teeth this colour instead of the photos'")
    teeth_colour: _colour("Teeth Colour", "The teeth's colour in the next texture", (0.8, 0.74, 0.62))
    all_takes: _control(
        BoolProperty, "All Takes as Clips", "Put the earlier takes into a glTF file too, as named clips"
    )
    use_iris_colour: _control(BoolProperty, "Own Iris Colour", "Give the irises this colour instead of the photos'")
    iris_colour: _colour("Iris Colour", "The irises' colour in the next texture", (0.1, 0.17, 0.25))
    use_hair_colour: _control(BoolProperty, "Own Hair Colour", "Dye the hair this colour instead of the photos'")
    hair_colour: _colour("Hair Colour", "The hair's colour in the next texture", (0.1, 0.05, 0.025))
    heat_map: _control(
        EnumProperty,
        "Heat Map",
        "Colour the head and the fits by a measure",
        items=[
            ("NONE", "Colour", "Show the texture", 0),
            ("normal_deviation", "Deviation", "Where the head differs most from the average face", 1),
            ("confidence", "Confidence", "Where the photos measured the head, and where it is a guess", 2),
        ],
        update=_calls("heat_map"),
    )

    density: _control(
        EnumProperty,
        "Density",
        "How many faces an export has. The head in the scene keeps all of its own",
        items=[
            ("low", "Low", "For games and crowds: at most 10,000 triangles, with the hair", 2),
            ("medium", "Medium", "For a game's main character: at most 25,000 triangles, with the hair", 1),
            ("high", "High", "The meshes as they are in the scene", 0),
        ],
        default="high",
    )

    destination: _control(
        EnumProperty,
        "Destination",
        "Where the export is going. This sets its format and its level of detail",
        items=[(name, each.title, each.about.rstrip("."), n) for n, (name, each) in enumerate(DESTINATIONS.items())],
        update=_take_density,
    )
    print_height_mm: _control(
        FloatProperty, "Height (mm)", "The height of the printed bust", default=100, min=10, max=2000, precision=0
    )
    avatar: PointerProperty(type=FaceFitAvatar)

    body: EnumProperty(
        items=BODY_KINDS,
        options=set(),
    )
    face: PointerProperty(type=FaceFitFace)
    figure: PointerProperty(type=FaceFitFigure)
    lift: FloatVectorProperty()  # the point in the head's object space that stands on the ground; zero with no body

    take_gain: _control(
        FloatProperty, "Gain", "Scale the take's expressions, but not its blinks or gaze", default=1, min=0, max=4
    )
    take_smoothing: _seconds("Smoothing", "Smooth the expressions and the head's motion over this time", max=1)
    take_trim_start: _seconds("Trim Start", "Leave this much of the take's start out")
    take_trim_end: _seconds("Trim End", "Leave this much of the take's end out")
    take_rotation_only: _control(BoolProperty, "Rotation Only", "Turn the head, and keep the neck in its place")

    head: _control(
        PointerProperty,
        "Head",
        "The mesh that FaceFit updates. Pick a copy to carry on with that one",
        type=Object,
        poll=lambda self, candidate: candidate.type == "MESH",
    )
    origin: FloatVectorProperty()  # where new objects go
    gallery: PointerProperty(type=Collection)
    colour: PointerProperty(type=Image)
    normal: PointerProperty(type=Image)
    roughness: PointerProperty(type=Image)
    hair_map: PointerProperty(type=Image)

    fitted_model: StringProperty()  # the name or file of the model behind all that is stored
    model_sample: StringProperty()  # version 1 only: declared so that its migration can read it
    topology: StringProperty()  # names that model's mesh
    shape: StringProperty()  # a record of the fit, before the sliders and the artist's sculpting
    hair_shape: StringProperty()  # a record of the hair as it was grown; empty where there is none
    merged: StringProperty()  # a record of the vertices of the plain merge inside that fit
    held: StringProperty()  # a record of the vertices that the locks hold on to
    take: StringProperty()  # a record of the latest take, before its controls
    advice: StringProperty()  # one piece on each line
    notice: StringProperty()


CLASSES = (
    FaceFitRating,
    FaceFitPhoto,
    FaceFitSegment,
    FaceFitRegion,
    FaceFitFigure,
    FaceFitFace,
    FaceFitAvatar,
    FaceFitPerson,
)


def register() -> None:
    for kind in CLASSES:
        bpy.utils.register_class(kind)
    Collection.facefit = PointerProperty(type=FaceFitPerson)
    bpy.types.Scene.facefit_person = _control(
        PointerProperty,
        "Person",
        "The person that the panel works on",
        type=Collection,
        poll=lambda scene, candidate: (
            candidate.facefit.version > 0 and candidate in scene.collection.children_recursive
        ),
    )


def unregister() -> None:
    del bpy.types.Scene.facefit_person, Collection.facefit
    for kind in reversed(CLASSES):
        bpy.utils.unregister_class(kind)
