import pytest

from benchmarks import zoo
from fpt_plugin.shipped import CONFIG_ROOT, shipped_configs
from tests.support.helpers import skip_if_torch_lacks


@skip_if_torch_lacks("the counter that the tables were made with", since=(2, 14))
@pytest.mark.parametrize(
    "name",
    [
        "aspp-fpt_r101-d8_4xb2-80k_cityscapes-512x1024",
        "grounded-logits_dinov2-s_4xb2-80k_cityscapes-512x1024",
        "pointnet2_1xb32-200e_scannet",
    ],
)
def test_the_tables_are_current(name):
    family = shipped_configs()[name].parent.name
    assert zoo.format_cost_cells(f"{name}.py") in (CONFIG_ROOT / family / "README.md").read_text()
