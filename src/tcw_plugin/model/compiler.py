"""torch.compile, for machines that may have no compiler."""

from collections.abc import Callable
from typing import Any

import torch

from tcw_plugin.base.progress import log


class Compiler:
    """Once one of its functions fails to compile, they all run as they are."""

    def __init__(self, **options: Any) -> None:
        self._options, self._works = options, True

    def __call__(self, function: Callable[..., Any]) -> Callable[..., Any]:
        compiled = torch.compile(function, **self._options)

        def run(*arguments: Any, **keywords: Any) -> Any:
            if self._works:
                try:
                    return compiled(*arguments, **keywords)
                except torch._dynamo.exc.ShortenTraceback as error:  # the base of every failure of a compiler
                    cause, self._works = " ".join(str(error).split("\n\n")[0].split()), False
                    log.warning("The model cannot be compiled here, so it runs uncompiled and slower: %s", cause)
            return function(*arguments, **keywords)

        return run
