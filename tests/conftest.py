import pytest
from hypothesis import settings
from sklearn.base import clone

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture
def model(request):
    return clone(request.param)
