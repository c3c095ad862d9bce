"""The only class that an exported file pickles. Its name and module are part of the format."""

from typing import NoReturn

from torch import nn

from tcw_plugin.anemoi.entry import Refusal


class Shell(nn.Module):
    """What Anemoi's other runners find in place of a model. The tcw runner never unpickles it."""

    def predict_step(self, *_: object, **__: object) -> NoReturn:
        raise Refusal("This checkpoint needs its own runner. Set `runner: tcw` in the config, or remove `runner`.")
