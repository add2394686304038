"""These tests need root, debootstrap, and Debian's and Python's packages. They fail, and never skip."""

import pytest

from tests.cluster.conftest import cluster, release, sandbox  # noqa: F401
from tests.image.building import built_image


@pytest.fixture(scope="session")
def image():
    """The Dockerfile, built from this checkout."""
    with built_image() as built:
        yield built
