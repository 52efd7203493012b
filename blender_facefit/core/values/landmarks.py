"""What MediaPipe's 478 landmarks mean. Pairs list the person's right side first; rings run in order."""

import numpy as np

COUNT = 478
# fmt: off
OVAL = np.array([
    10, 338, 297, 332, 284, 251, 389, 356, 454, 323, 361, 288, 397, 365, 379, 378, 400, 377,
    152, 148, 176, 149, 150, 136, 172, 58, 132, 93, 234, 127, 162, 21, 54, 103, 67, 109,
])
OUTER_LIPS = np.array([61, 146, 91, 181, 84, 17, 314, 405, 321, 375, 291, 409, 270, 269, 267, 0, 37, 39, 40, 185])
INNER_LIPS = np.array([78, 95, 88, 178, 87, 14, 317, 402, 318, 324, 308, 415, 310, 311, 312, 13, 82, 81, 80, 191])
# From the outer corner along the lower lid to the inner corner, and back along the upper lid.
EYE_RINGS = np.array([
    [33, 7, 163, 144, 145, 153, 154, 155, 133, 173, 157, 158, 159, 160, 161, 246],
    [263, 249, 390, 373, 374, 380, 381, 382, 362, 398, 384, 385, 386, 387, 388, 466],
])
BROWS = np.array([[70, 63, 105, 66, 107, 55, 65, 52, 53, 46], [300, 293, 334, 296, 336, 285, 295, 282, 283, 276]])
# fmt: on
IRISES = np.arange(468, 478).reshape(2, 5)  # the centre, then four points on the rim
# The rows of lip landmarks from the mouth's line outwards, on each lip.
LOWER_LIP = np.array(
    [
        *INNER_LIPS[1:10],
        96,
        89,
        179,
        86,
        15,
        316,
        403,
        319,
        325,
        77,
        90,
        180,
        85,
        16,
        315,
        404,
        320,
        307,
        *OUTER_LIPS[1:10],
    ]
)
UPPER_LIP = np.array(
    [
        *INNER_LIPS[11:],
        407,
        272,
        271,
        268,
        12,
        38,
        41,
        42,
        183,
        408,
        304,
        303,
        302,
        11,
        72,
        73,
        74,
        184,
        *OUTER_LIPS[11:],
    ]
)
NOSE_TIP, NOSE_BASE, NOSE_BRIDGE, CHIN, FOREHEAD = 4, 2, 168, 152, 10
NOSE_WINGS = np.array([129, 358])
BROW_TOPS = np.array([105, 334])
UPPER_LIP_MIDDLE, LOWER_LIP_MIDDLE = 13, 14  # on their inner edges
INNER_CORNER = 8  # the inner corner's index in an eye's ring
