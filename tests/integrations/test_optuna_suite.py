"""Optuna's own contract for samplers. Its suite for several objectives does not apply."""

import pytest
from optuna.testing.pytest_samplers import BasicSamplerTestCase, RelativeSamplerTestCase, SingleOnlySamplerTestCase

from boxwise.integrations.optuna import BoxwiseSampler


class TestOptunaContract(BasicSamplerTestCase, RelativeSamplerTestCase, SingleOnlySamplerTestCase):
    @pytest.fixture
    def sampler(self):
        return BoxwiseSampler
