"""Watches each torch operation of one call."""

from __future__ import annotations

import collections
import sys
import time
from types import FrameType
from typing import Any, Callable, ContextManager, NamedTuple

from ._cause import LEAST_SHARE
from ._frames import Owner, Place, outwards, owner_of, place_of, responsible_place

WEIGHT_PRODUCTS = {"linear", "matmul", "__matmul__", "mm", "addmm"}
PRODUCTS = WEIGHT_PRODUCTS | {"bmm", "baddbmm", "einsum", "conv1d", "conv2d", "conv3d", "conv_transpose1d"}
PRODUCTS |= {"conv_transpose2d", "scaled_dot_product_attention", "multi_head_attention_forward", "lstm", "gru"}
HOST_READS = {"item", "tolist", "cpu", "numpy", "__float__", "__int__", "__bool__", "__index__"}
# An operation that is this short spends its time on being called, and not on arithmetic.
TINY_MS = 0.015


class Product(NamedTuple):
    place: Place | None
    elapsed_ms: float
    function: Callable[..., Any]
    arguments: tuple[Any, ...]
    keywords: dict[str, Any]


class Products:
    """Those of one device and data type."""

    def __init__(self) -> None:
        self.total_ms = 0.0
        self.longest: Product | None = None

    def add(self, product: Product) -> None:
        self.total_ms += product.elapsed_ms
        if self.longest is None or product.elapsed_ms > self.longest.elapsed_ms:
            self.longest = product


class Passes:
    """The inputs that one weight is multiplied with."""

    def __init__(self) -> None:
        self.shape: tuple[int, ...] = ()
        self.first_stack: list[FrameType] = []
        # The passes whose input had one token more than in the pass before.
        self.grown = 0
        self.loop: Place | None = None
        # On the clock of all operations.
        self.first_growth_ms = self.last_growth_ms = 0.0

    def add(self, shape: tuple[int, ...], caller: FrameType, clock_ms: float) -> None:
        changes = [now - before for now, before in zip(shape, self.shape) if now != before]
        if changes == [1] and len(shape) == len(self.shape) and shape[-1] == self.shape[-1]:
            self.grown += 1
            self.last_growth_ms = clock_ms
            if self.grown == 1:
                self.first_growth_ms, self.first_stack = clock_ms, list(outwards(caller))
            elif self.grown == 2:
                shared = [frame for frame in outwards(caller) if frame in self.first_stack]
                owners = (Owner.USER, Owner.OTHER_LIBRARY)
                self.loop = next((place_of(frame) for frame in shared if owner_of(frame) in owners), None)
                self.first_stack = []
        self.shape = shape


class Operations:
    def __init__(self) -> None:
        self.torch = sys.modules["torch"]
        self.total_ms = 0.0
        self.tiny_ms: dict[Place, float] = collections.defaultdict(float)
        self.tiny_counts: collections.Counter[Place] = collections.Counter()
        self.host_reads: collections.Counter[Place] = collections.Counter()
        self.device_reads: collections.Counter[Place] = collections.Counter()
        # By device and data type.
        self.products: dict[tuple[str, Any], Products] = collections.defaultdict(Products)
        # By the weight's address.
        self.passes: dict[int, Passes] = collections.defaultdict(Passes)
        self.first_with_gradients: Place | None = None
        self.with_gradients_ms = 0.0
        self.uses_gradients = False

    def records_gradients_in_vain(self) -> bool:
        """A small head that records them costs nothing."""
        products_ms = sum(products.total_ms for products in self.products.values())
        return not self.uses_gradients and self.with_gradients_ms > LEAST_SHARE * products_ms

    def watching(self) -> ContextManager[Any]:
        operations = self

        class Mode(self.torch.overrides.TorchFunctionMode):  # type: ignore[name-defined]
            def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
                began_ns = time.perf_counter_ns()
                result = function(*args, **(kwargs or {}))
                elapsed_ms = (time.perf_counter_ns() - began_ns) / 1e6
                caller = sys._getframe(1)
                call = Product(responsible_place(caller), elapsed_ms, function, args, kwargs or {})
                operations.note(call, result, caller)
                return result

        return Mode()

    def note(self, call: Product, result: Any, caller: FrameType) -> None:
        name = getattr(call.function, "__name__", "")
        tensors = [argument for argument in call.arguments if isinstance(argument, self.torch.Tensor)]
        self.uses_gradients |= name in ("backward", "grad")
        if call.place is not None and name in HOST_READS:
            self.host_reads[call.place] += 1
            if tensors and tensors[0].device.type != "cpu":
                self.device_reads[call.place] += 1
        if call.place is not None and call.elapsed_ms < TINY_MS:
            self.tiny_ms[call.place] += call.elapsed_ms
            self.tiny_counts[call.place] += 1
        output = result[0] if isinstance(result, tuple) and result else result
        if name in PRODUCTS and isinstance(output, self.torch.Tensor):
            self.products[output.device.type, output.dtype].add(call)
            if output.requires_grad:
                self.first_with_gradients = self.first_with_gradients or call.place
                self.with_gradients_ms += call.elapsed_ms
        if name in WEIGHT_PRODUCTS and len(tensors) >= 2:
            tokens, weight = tensors[1:3] if name == "addmm" else tensors[:2]
            if weight.dim() == 2 and not (tokens.is_nested or weight.is_sparse):
                self.passes[weight.data_ptr()].add(tuple(tokens.shape), caller, self.total_ms)
        self.total_ms += call.elapsed_ms
