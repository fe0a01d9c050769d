import cv2
import numpy as np


def error(found, expected):
    """The mean distance between two faces' five points, in eye distances."""
    eyes = np.linalg.norm(expected.five_points[0] - expected.five_points[1])
    return np.linalg.norm(found.five_points - expected.five_points, axis=1).mean() / eyes


def placed(portrait, face, size, centre, scale=1.0, roll=0, canvas=None):
    """Put the portrait's head on a grey canvas. Return the canvas, and where the face must be."""
    matrix = cv2.getRotationMatrix2D((224, 125), roll, scale)
    matrix[:, 2] += np.subtract(centre, (224, 125))
    canvas = np.full((size[1], size[0], 3), 128, np.uint8) if canvas is None else canvas
    region = np.zeros((512, 512), np.uint8)
    region[20:215, 155:295] = 1
    where = cv2.warpAffine(region, matrix, size) > 0
    canvas[where] = cv2.warpAffine(portrait, matrix, size)[where]
    return canvas, face.transformed(matrix)
