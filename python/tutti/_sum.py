"""Sums of a function over resident shards."""

import os
import re
from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any, Optional

from ._functions import SUM_FUNCTION
from ._library import Input, SumOptions, SumResult, convert_count, library
from ._pickling import Pickled, get_name
from ._terms import read_total

if TYPE_CHECKING:
    from ._team import Team


class Sum:
    """What Team.sum returns. Call it with the parameters."""

    def __init__(self, team: "Team", function: Callable[[Any, Any], Any], shards: Iterable[Any],
                 load: Optional[Callable[[Any], Any]], copies: Optional[int], eager: bool) -> None:
        if not callable(function) or not (load is None or callable(load)):
            raise TypeError("`function` and `load` must be callable")
        if isinstance(shards, (str, bytes, os.PathLike, Mapping)):
            raise TypeError(f"`shards` must be a list of shards, not a {type(shards).__name__}")
        Pickled(load, load)

        shards = list(shards)
        self._team = team
        self._name = get_name(function)
        self._sources = [f"{shard!r:.200}" for shard in shards] if load else []

        pickles = [Pickled((function, load, shard), function, f"shard {index}") for index, shard in enumerate(shards)]
        chains = [pickled.inputs for pickled in pickles]
        inputs = (Input * len(chains))(*(chain[0] for chain in chains))
        options = SumOptions(0 if copies is None else convert_count("copies", copies), eager)
        try:
            self._handle = team._create(self, library.tutti_sum_create, library.tutti_sum_free, SUM_FUNCTION, inputs,
                                        len(inputs), options)
        except ValueError as error:
            raise self._add_names(error) from error.__cause__

    def __reduce__(self) -> Any:
        raise TypeError("a Sum lives on its team, and cannot be copied or pickled")

    def _add_names(self, error: ValueError) -> ValueError:
        """The library knows only the indices of shards. An exception from the function itself stays as it is."""
        if error.__cause__:
            return error

        message = str(error)
        if self._sources:
            message = re.sub(r"shard (\d+)", lambda match: f"{match[0]} ({self._sources[int(match[1])]})", message)
        return ValueError(f"the sum of {self._name}: {message}")

    def __call__(self, parameters: Any) -> Any:
        pickled = Pickled(parameters, self._name, "the parameters")
        result = SumResult()
        with self._team._lock:
            try:
                self._team._call(library.tutti_sum_evaluate, self._handle, pickled.inputs, result)
            except ValueError as error:
                raise self._add_names(error) from error.__cause__
            return read_total(result)
