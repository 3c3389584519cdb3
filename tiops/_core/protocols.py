"""The methods by which other libraries recognise a tensor and take its data."""

from __future__ import annotations

from types import ModuleType
from typing import TYPE_CHECKING, Any, SupportsIndex, cast

from tiops._core import late

if TYPE_CHECKING:
    from tiops._core.tensor import Tensor


class Protocols:
    """A base of Tensor, and of nothing else."""

    __slots__ = ()

    def __array_ufunc__(self, ufunc: Any, method: str, /, *inputs: Any, **options: Any) -> Any:
        return late.ufuncs.call(ufunc, method, inputs, options)

    def __array_function__(self, function: Any, types: Any, arguments: Any, options: dict[str, Any]) -> Any:
        return late.functions.call(cast("Tensor", self), function, types, arguments, options)

    def __array_namespace__(self, /, *, api_version: str | None = None) -> ModuleType:
        return late.inspection.namespace(api_version)

    def __dlpack__(
        self,
        /,
        *,
        stream: Any = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[Any, int] | None = None,
        copy: bool | None = None,
    ) -> Any:
        """Share CPU memory. A GPU's is copied to the CPU if `dl_device` asks for that, and is otherwise refused."""
        return late.dlpack.export(cast("Tensor", self), stream, max_version, dl_device, copy)

    def __dlpack_device__(self, /) -> tuple[int, int]:
        return late.dlpack.device_code(cast("Tensor", self))

    def __reduce_ex__(self, protocol: SupportsIndex) -> tuple[Any, ...]:
        """Pickle by value. The default would duplicate a raw address."""
        return late.pickling.reduce(cast("Tensor", self), int(protocol))

    def __copy__(self) -> Tensor:
        return late.pickling.duplicate(cast("Tensor", self))

    def __deepcopy__(self, memo: dict[int, Any]) -> Tensor:
        return late.pickling.duplicate_with_gradient(cast("Tensor", self), memo)
