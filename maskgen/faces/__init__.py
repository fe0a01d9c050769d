"""Finding faces and their 68 points. The networks are loaded by the first search."""

from maskgen.faces.align import centre_face, face_from_five
from maskgen.faces.face import Face
from maskgen.faces.given import fit_given
from maskgen.faces.search import find_face, find_faces

__all__ = ["Face", "centre_face", "face_from_five", "find_face", "find_faces", "fit_given"]
