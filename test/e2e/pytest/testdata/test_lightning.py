import pytest
import torch
from lightning_serve import Grader, handle, make_trainer


@pytest.fixture
def model():
    return Grader().eval()


def test_trainer_per_request(assert_no_growth, model, tmp_path):
    assert_no_growth(lambda: handle(make_trainer(tmp_path), model, torch.rand(640, 640, 3)))


def test_one_trainer(assert_no_growth, model, tmp_path):
    trainer = make_trainer(tmp_path)
    assert_no_growth(lambda: handle(trainer, model, torch.rand(640, 640, 3)))
