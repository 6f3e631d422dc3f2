"""Optuna's own contract for samplers."""

import pytest
from optuna.testing.pytest_samplers import BasicSamplerTestCase, MultiObjectiveSamplerTestCase, RelativeSamplerTestCase

from boxwise.integrations.optuna import BoxwiseSampler


class TestOptunaContract(BasicSamplerTestCase, RelativeSamplerTestCase):
    @pytest.fixture
    def sampler(self):
        return BoxwiseSampler


@pytest.mark.slow
class TestOptunaContractForSeveralObjectives(MultiObjectiveSamplerTestCase):
    @pytest.fixture
    def sampler(self):
        return BoxwiseSampler
