import pytest
import torch

from emotion_core.micro.config import PRESETS, HTNetConfig
from emotion_core.micro.crop import CROPS
from emotion_core.micro.maps import convert_crop, mirror_maps, standardize_maps
from emotion_core.micro.network import HTNet, TransformerBlock, WindowAttentionLevel, tile_regions


@pytest.fixture(autouse=True)
def seed_torch():
    torch.manual_seed(0)


def test_paper_preset_has_published_size():
    with torch.device("meta"):
        network = HTNet(PRESETS["paper"])
        assert network(torch.zeros(2, 3, 28, 28)).category.shape == (2, 3)
    three_class = (p for name, p in network.named_parameters() if "emotion_top" not in name)
    assert sum(p.numel() for p in three_class) == pytest.approx(140e6, rel=0.01)


def test_block_matches_pytorch_encoder_layer():
    block, x = TransformerBlock(12, 3, 2), torch.randn(5, 4, 12)
    reference = torch.nn.TransformerEncoderLayer(
        12, 3, 24, 0.0, "gelu", batch_first=True, norm_first=True
    )
    reference.self_attn.in_proj_weight = block.qkv.weight
    reference.self_attn.out_proj = block.project
    reference.linear1, reference.linear2 = block.expand, block.contract
    assert torch.allclose(block(x), reference(x), atol=1e-5)


def test_attention_is_local_to_its_window():
    level, x = WindowAttentionLevel(HTNetConfig(dim=8), 0), torch.randn(1, 4, 4, 8)
    changed = x.clone()
    changed[0, 0, 3] = torch.randn(8)
    is_changed = (level(x) != level(changed)).any(-1)[0]
    assert is_changed.nonzero().tolist() == [[0, 2], [0, 3], [1, 2], [1, 3]]


@pytest.mark.parametrize("regions", [False, True])
def test_output_is_independent_of_batch(regions):
    network, maps = HTNet(HTNetConfig(dim=8, regions=regions)).eval(), torch.randn(3, 3, 28, 28)
    assert torch.allclose(network(maps).emotion[1:2], network(maps[1:2]).emotion, atol=1e-5)


def test_regions_are_centred_on_landmarks():
    maps = torch.zeros(1, 3, 28, 28)
    for mark, (y, x) in enumerate([(10, 7), (10, 20), (22, 8), (22, 19)], start=1):
        maps[..., y, x] = mark
    tiles = tile_regions(maps, CROPS["wide"])[0, 0].view(2, 14, 2, 14)
    assert tiles[:, 5:9, :, 5:9].amax((1, 3)).tolist() == [[1, 2], [3, 4]]


def test_standardize_is_affine_invariant_and_handles_constant_maps():
    maps = torch.rand(2, 3, 28, 28)
    assert torch.allclose(standardize_maps(maps), standardize_maps(maps * 90 + 17), atol=1e-4)
    assert not standardize_maps(torch.full((1, 3, 28, 28), 128)).any()


def test_mirror_flips_position_and_negates_u():
    maps = torch.zeros(1, 3, 28, 28)
    maps[0, :, 5, 2] = 1
    assert mirror_maps(maps)[0, :, 5, 25].tolist() == [-1, 1, 1]


@pytest.mark.parametrize("line", ["eye_y", "mouth_y"])
def test_convert_crop_aligns_landmarks(line):
    rows = ((torch.arange(28) + 0.5) / 28).view(28, 1).expand(1, 3, 28, 28)
    source, target = CROPS["wide"], CROPS["tight"]
    source_position = convert_crop(rows, source, target)[0, 0, int(getattr(target, line) * 28), 14]
    assert source_position == pytest.approx(getattr(source, line), abs=0.02)
