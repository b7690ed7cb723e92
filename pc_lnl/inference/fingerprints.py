"""The vectors by which shapes are compared, and the poses in which they are taken."""

import keras
import numpy as np
from keras import ops

PROFILE_SHARE = 0.4
FREQUENCIES = np.random.default_rng(1).normal(0, 8, (2, 64)).astype(np.float32)

_UPS = [np.roll(np.eye(3), i, axis=0) * [1, sign, sign] for i in range(3) for sign in (1, -1)]
"""A rotation that brings each end of each axis up."""


def fingerprinter(describer: keras.Model) -> keras.Model:
    """From prepared clouds to vectors of length 1: the descriptor, then the profile.

    A descriptor tells the kind of a shape, but hardly one chair from another. The profile does. It
    holds random Fourier features of the points' heights and distances from the upright axis, so it
    depends on neither the heading nor the number of points.
    """
    points = describer.inputs[0]
    xyz = points[..., :3] / ops.mean(ops.norm(points[..., :3], axis=-1, keepdims=True), 1, True)
    places = ops.concatenate([ops.norm(xyz[..., :2], axis=-1, keepdims=True), xyz[..., 2:]], -1)
    phases = ops.matmul(places, FREQUENCIES)
    profile = ops.mean(ops.concatenate([ops.cos(phases), ops.sin(phases)], axis=-1), axis=1)
    parts = (describer.outputs[0], 1 - PROFILE_SHARE), (profile, PROFILE_SHARE)
    return keras.Model(points, ops.concatenate([ops.normalize(x) * s**0.5 for x, s in parts], -1))


def principal_poses(cloud: np.ndarray, normals: bool, every: bool) -> list[np.ndarray]:
    """A raw cloud along its principal axes: in one pose, or with `every` end of them up in turn.

    The one pose has the axis up whose length differs most from the others'. Those two may be
    ill-defined, as in a bottle, and then only the heading is.
    """
    centred = cloud[:, :3] - cloud[:, :3].mean(axis=0)
    variances, axes = np.linalg.eigh(centred.T @ centred)
    lengths = np.sqrt(np.maximum(variances, 0))
    if lengths[1] ** 2 > lengths[0] * lengths[2]:
        axes = axes[:, ::-1]
    axes = axes * [np.linalg.det(axes), 1, 1]
    vectors = [centred, cloud[:, 3:6]] if normals else [centred]
    return [
        np.hstack([*(x @ axes @ up for x in vectors), cloud[:, 3 * len(vectors) :]])
        for up in (_UPS if every else _UPS[:1])
    ]
