"""Declaring a Param once: its default, check and doc, with typed and chainable accessors."""

import reprlib
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, Generic, Self, TypeVar, dataclass_transform

from pyspark.ml.param import Param, Params
from pyspark.ml.util import DefaultParamsReadable, DefaultParamsWritable, MLWriter

from r4tings.errors import R4tingsError, suggestion
from r4tings.stages.params.checks import MustBe

T = TypeVar("T")
Owner = TypeVar("Owner", bound="Configurable")


class Option(Param[T]):
    """A Param with a default. A default of None means that it is unset until someone sets it."""

    def __init__(self, default: T, check: Callable[[Any], Any], doc: str) -> None:
        super().__init__(Params._dummy(), "", doc, self._convert)
        self.default, self._check = default, check

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    def _convert(self, value: Any) -> Any:
        try:
            return None if value is None else self._check(value)
        except MustBe as wanted:
            raise R4tingsError(f"{self.name} must be {wanted}, not {reprlib.repr(value)}.") from None

    if TYPE_CHECKING:
        # Tells type checkers what the constructor's keyword takes.
        def __set__(self, owner: object, value: T) -> None: ...


class Setter(Generic[T]):
    """`setX(value)`. None restores the default."""

    def __init__(self, option: Option[T]) -> None:
        self.option = option

    def __get__(self, stage: Owner, owner: type | None = None) -> Callable[[T], Owner]:
        return lambda value: stage._set(**{self.option.name: value})


class ListSetter:
    """`setX(a, b)` or `setX([a, b])`."""

    def __init__(self, option: Option[Any]) -> None:
        self.option = option

    def __get__(self, stage: Owner, owner: type | None = None) -> Callable[..., Owner]:
        return lambda *values: stage._set(**{self.option.name: values[0] if len(values) == 1 else values})


class Getter(Generic[T]):
    """`getX()`."""

    def __init__(self, option: Option[T]) -> None:
        self.option = option

    def __get__(self, stage: "Configurable", owner: type | None = None) -> Callable[[], T]:
        return lambda: stage.valueOf(self.option.name)


IdList = Iterable[str] | Iterable[int] | None


@dataclass_transform(kw_only_default=True, eq_default=False)
class Configurable(Params, DefaultParamsReadable[Any], DefaultParamsWritable):
    """Gives a class a constructor keyword for each `Option`, and saving and loading."""

    def __init__(self, **params: Any) -> None:
        super().__init__()
        options = [param for param in self.params if isinstance(param, Option)]
        self._setDefault(**{option.name: option.default for option in options if option.default is not None})
        self._set(**params)

    def setParams(self, **params: Any) -> Self:
        """Set several Params by name."""
        return self._set(**params)

    def valueOf(self, name: str) -> Any:
        """A Param's value or default; None if it has neither."""
        return self.getOrDefault(name) if self.isDefined(name) else None

    def allValues(self) -> dict[str, Any]:
        """Every Param's value or default, by name."""
        return {param.name: value for param, value in self.extractParamMap().items()}

    def chosen(self) -> dict[str, Any]:
        """The Params that have been set, by name."""
        return {param.name: value for param, value in self._paramMap.items()}

    def write(self) -> MLWriter:
        """A writer for this stage, unless it holds a DataFrame."""
        self.checkSavable()
        return super().write()

    def checkSavable(self) -> None:
        """Raise if a Param holds a DataFrame."""
        for name, value in self.chosen().items():
            if hasattr(value, "sparkSession"):
                raise R4tingsError(
                    f"{type(self).__name__} cannot be saved while {name} is a DataFrame. "
                    f"Write that to parquet and give set{name[0].upper()}{name[1:]} its path."
                )

    def _set(self, **params: Any) -> Self:
        for name, value in params.items():
            if not self.hasParam(name):
                known = [param.name for param in self.params]
                raise R4tingsError(f"{type(self).__name__} has no param '{name}'. {suggestion(name, known)}")
            if value is None:
                self.clear(self.getParam(name))
            else:
                super()._set(**{name: value})
        return self
