"""Finding faces and their 68 points. dlib is loaded by the first search, not by this import."""

from maskgen.faces.align import centre_face, face_from_five
from maskgen.faces.face import Detection, Face
from maskgen.faces.search import find_face, find_faces

__all__ = ["Detection", "Face", "centre_face", "face_from_five", "find_face", "find_faces"]
