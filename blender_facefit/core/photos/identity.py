"""Which face in each photo is the person whom the photos have in common."""

from __future__ import annotations

from collections.abc import Container, Sequence
from dataclasses import dataclass

import numpy as np

SAME_PERSON = 0.6  # dlib's own limit on the distance between descriptors
DOUBTFUL = 0.7  # Up to this distance, a face that the user picks counts as the same person.
PROFILE_MARGIN = 0.05
PROMINENT = 2  # A face this many times as prominent as another makes that one a bystander.
_HOW = "pick the face (Look Through > Face, or --face)"
STRANGER = f"shows someone else; if that is wrong, {_HOW}"
UNCERTAIN = f"cannot tell whose face this is; to use it, {_HOW}"


@dataclass(frozen=True)
class DescribedFace:
    """One detected face and its recognition descriptor."""

    photo: int
    descriptor: np.ndarray
    side: float  # pixels; a face that is blurred or cut by the frame may count as smaller
    recognisable: bool  # a profile's descriptor is as near to many strangers' as to the person's own
    picked: bool = False  # whether the user picked this face as the person


def people(faces: Sequence[DescribedFace], silent: Container[int] = ()) -> list[list[int]]:
    """Return the person whom the user picked or who is in the most photos, or several people if they tie.

    Each person is a list of face indices. The `silent` photos have no vote.
    """
    distances, known = _distances(faces), [index for index, face in enumerate(faces) if face.recognisable]
    groups: list[list[int]] = []
    while rest := sorted(set(known).difference(*groups)):
        # The face with the most others near it is the safest start.
        seed = rest[int((distances[np.ix_(rest, rest)] < SAME_PERSON).sum(1).argmax())]
        groups.append(_grow(seed, rest, faces, distances))
    votes = [sum(faces[index].photo not in silent for index in group) for group in groups]
    leaders = [group for group, count in zip(groups, votes) if count == max(votes)]
    leaders = [group for group in leaders if not all(_is_bystander(index, faces) for index in group)] or leaders

    picked = [index for index in known if faces[index].picked]
    if not picked:
        return leaders
    settled = {faces[index].photo for index in picked}
    free = [index for index in known if faces[index].photo not in settled]
    chosen = {index for seed in picked for index in _grow(seed, free, faces, distances)}
    # A pick in a photo that narrowly failed to match the rest adds that photo, rather than turning the rest away.
    if len(leaders) == 1 and set(leaders[0]) <= set(free) and distances[np.ix_(picked, leaders[0])].mean() < DOUBTFUL:
        chosen |= set(leaders[0])
    return [sorted(chosen)]


def verdicts(faces: Sequence[DescribedFace], person: Sequence[int]) -> dict[int, int | str]:
    """Return, for each photo with a face, the index of the person's face or the reason for leaving the photo out."""
    distances = _distances(faces)
    matched = {faces[index].photo: index for index in person}
    matched |= {face.photo: index for index, face in enumerate(faces) if face.picked}
    subjects = [index for index in range(len(faces)) if not _is_bystander(index, faces)]
    strangers = [index for index in subjects if faces[index].recognisable and index not in matched.values()]

    def verdict(photo: int) -> int | str:
        here = [index for index in subjects if faces[index].photo == photo]
        if all(faces[index].recognisable for index in here):
            return STRANGER
        if len(here) > 1:
            return UNCERTAIN
        # A profile is accepted, unless the photos show someone else whom it resembles about as much.
        if person and strangers:
            own, other = (distances[here[0], list(group)].min() for group in (person, strangers))
            if own > other - PROFILE_MARGIN:
                return UNCERTAIN
        return here[0]

    return {photo: matched[photo] if photo in matched else verdict(photo) for photo in {face.photo for face in faces}}


def _distances(faces: Sequence[DescribedFace]) -> np.ndarray:
    descriptors = np.array([face.descriptor for face in faces], float).reshape(len(faces), 128)
    squares = (descriptors**2).sum(1)
    return np.sqrt((squares[:, None] + squares - 2 * descriptors @ descriptors.T).clip(0))


def _grow(seed: int, among: Sequence[int], faces: Sequence[DescribedFace], distances: np.ndarray) -> list[int]:
    """Add the face that is nearest on average, while it is near enough. A photo gives one face at most."""
    others, photos = np.array(among, int), np.array([faces[index].photo for index in among])
    group, total = [seed], np.zeros(len(others))
    while True:
        total += np.where(photos == faces[group[-1]].photo, np.inf, distances[group[-1], others])
        if total.min(initial=np.inf) >= SAME_PERSON * len(group):
            return group
        group.append(int(others[total.argmin()]))


def _is_bystander(index: int, faces: Sequence[DescribedFace]) -> bool:
    face = faces[index]
    return any(other.photo == face.photo and other.side > PROMINENT * face.side for other in faces)
