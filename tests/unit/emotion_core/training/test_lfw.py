import pytest

from emotion_core.errors import MienError
from emotion_core.training.datasets.lfw import read_lfw


@pytest.fixture
def lfw_directory(tmp_path):
    for person in ["Ann_Lee", "Bo_Kim", *(f"Person_{index}" for index in range(40))]:
        (tmp_path / "lfw" / person).mkdir(parents=True)
        for number in (1, 2):
            (tmp_path / "lfw" / person / f"{person}_{number:04}.jpg").touch()
    return tmp_path


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("pairsDevTest.txt", "1\nAnn_Lee\t1\t2\nAnn_Lee\t1\tBo_Kim\t2\n"),
        ("pairs.csv", "a,b\nAnn_Lee_0001.jpg,Ann_Lee_0002.jpg\nAnn_Lee_0001.jpg,Bo_Kim_0002.jpg\n"),
    ],
)
def test_splits_have_no_person_in_common(lfw_directory, name, text):
    (lfw_directory / name).write_text(text)
    dataset = read_lfw(lfw_directory)
    train, validation, test = (
        {image.person for image in split}
        for split in (dataset.train, dataset.validation, dataset.test)
    )
    assert [pair.is_same_person for pair in dataset.test_pairs] == [True, False]
    assert test == {"Ann_Lee", "Bo_Kim"}
    assert validation
    assert len(train) + len(validation) == len(train | validation) == 40


@pytest.mark.parametrize(
    ("text", "message"),
    [("1\nNobody 1 2\n", "Nobody_0001.jpg"), ("1\nAnn_Lee 1\n", "invalid pairs file")],
)
def test_invalid_pairs_are_reported(lfw_directory, text, message):
    (lfw_directory / "pairsDevTest.txt").write_text(text)
    with pytest.raises(MienError, match=message):
        read_lfw(lfw_directory)
