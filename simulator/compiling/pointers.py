"""Passes a struct of arrays through compiled code as one pointer.

numba would pass each array as seven words, count references to it at every call, and test every
index for wrap-around, which together cost more than the scheduling. Borrowed arrays are bare
pointers, with no length and no checks.

With QUEUETUNE_CHECKED=1 they carry their length, and any index outside it, negative ones too,
raises IndexError. With NUMBA_DISABLE_JIT=1 they stay NumPy arrays, for a debugger.
"""

import functools
import hashlib
import operator
import os
import struct
from collections.abc import Callable
from typing import Any, TypeVar

import numba
import numpy as np
from llvmlite import ir
from numba import mviewbuf, types
from numba.core import cgutils
from numba.core.imputils import lower_builtin, lower_getattr_generic
from numba.core.typing import templates
from numba.extending import NativeValue, intrinsic, models, register_model, unbox

T = TypeVar("T")
CHECKED = os.environ.get("QUEUETUNE_CHECKED") == "1"
_WORD = ir.IntType(64)
_SCALARS: dict[type, Any] = {bool: types.boolean, int: types.int64, float: types.float64}


class _Items(types.Type):  # type: ignore[misc]
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(f"Items({dtype})")


class _Struct(types.Type):  # type: ignore[misc]
    """Points to a word for each member: its value or its address. A checked array has two."""

    def __init__(self, source_class: Any, members: tuple[Any, ...]) -> None:
        self.source_class = source_class
        self.members = dict(zip(source_class._fields, members, strict=True))
        # Types are equal if their names are, and the names reach the symbols of cached code.
        layout = hashlib.sha256(f"{source_class}{self.members}".encode()).hexdigest()
        super().__init__(f"{source_class.__name__}_{layout[:12]}")

    def offset(self, name: str) -> int:
        before = list(self.members.values())[: list(self.members).index(name)]
        return sum(2 if CHECKED and isinstance(member, _Items) else 1 for member in before)


class _Borrowed:
    """A named tuple as compiled code sees it. It keeps all that it points to alive."""

    def __init__(self, value: Any, seen: dict[int, Any]) -> None:
        kinds: list[Any] = []
        words: list[float] = []
        self._lent: list[Any] = [value]
        for member in value:
            kind = type(member)
            if kind is np.ndarray:
                kinds.append(member.dtype)
                words.append(seen.get(id(member)) or _address_of(member, seen))
                if CHECKED:
                    words.append(member.size)
            elif kind in _SCALARS:
                kinds.append(kind)
                words.append(member)
            elif kind is np.record:
                assert member.base.shape == (1,)
                kinds.append((member.dtype,))
                words.append(_address_of(member.base, seen))
            else:
                inner = seen.get(id(member)) or seen.setdefault(id(member), _Borrowed(member, seen))
                self._lent.append(inner)
                kinds.append(inner._numba_type_.name)
                words.append(inner.address)
        self._numba_type_, packing = _described(value.__class__, tuple(kinds))
        self._words = np.frombuffer(packing.pack(*words), np.uint8).copy()
        self.address: int = mviewbuf.memoryview_get_buffer(self._words, True)


def _address_of(array: np.ndarray, seen: dict[int, Any]) -> int:
    if not array.flags.c_contiguous:
        raise ValueError("only contiguous arrays can be borrowed")
    address: int
    seen[id(array)] = address = mviewbuf.memoryview_get_buffer(array, True)
    return address


_structs: dict[str, _Struct] = {}


@functools.cache
def _described(source_class: type, kinds: tuple[Any, ...]) -> tuple[_Struct, struct.Struct]:
    members, codes = [], "="
    for kind in kinds:
        if isinstance(kind, np.dtype):
            members.append(_Items(numba.from_dtype(kind)))
            codes += "qq" if CHECKED else "q"
            continue
        if isinstance(kind, tuple):
            members.append(numba.from_dtype(kind[0]))
        else:
            members.append(_structs[kind] if isinstance(kind, str) else _SCALARS[kind])
        codes += "d" if kind is float else "q"
    described = _Struct(source_class, tuple(members))
    _structs[described.name] = described
    return described, struct.Struct(codes)


def borrow(*values: T) -> tuple[T, ...]:
    """Arguments for an entry, from named tuples. What they share, they share there too.

    A member is a flat array, the record of a one-item array, a Python number or a named tuple.
    """
    if numba.config.DISABLE_JIT:
        return values
    seen: dict[int, Any] = {}
    borrowed: dict[int, Any] = {id(value): value for value in values}
    borrowed = {key: _Borrowed(value, seen) for key, value in borrowed.items()}
    return tuple(borrowed[id(value)] for value in values)


class _PointerModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: Any) -> None:
        if isinstance(kind, _Struct):
            value = _WORD.as_pointer()
        else:
            value = manager.lookup(kind.dtype).get_data_type().as_pointer()
            value = ir.LiteralStructType([value, _WORD]) if CHECKED else value
        super().__init__(manager, kind, value)


class _MemberTyping(templates.AttributeTemplate):  # type: ignore[misc]
    key = _Struct

    def generic_resolve(self, owner: _Struct, name: str) -> Any:
        return owner.members.get(name)


class _ItemTyping(templates.AbstractTemplate):  # type: ignore[misc]
    def generic(self, arguments: Any, _: Any) -> Any:
        items, index, *stored = arguments
        if not isinstance(items, _Items) or not isinstance(index, types.Integer):
            return None
        if stored:
            return templates.signature(types.none, items, types.intp, items.dtype)
        return templates.signature(items.dtype, items, types.intp)


def _unbox(kind: _Struct, borrowed: Any, unboxing: Any) -> Any:
    number = unboxing.pyapi.object_getattr_string(borrowed, "address")
    address = unboxing.pyapi.long_as_voidptr(number)
    unboxing.pyapi.decref(number)
    return NativeValue(unboxing.builder.bitcast(address, _WORD.as_pointer()))


def _member(context: Any, builder: Any, owner: _Struct, words: Any, name: str) -> Any:
    member = owner.members[name]
    stored = _WORD if member == types.boolean else context.get_value_type(member)
    address = builder.gep(words, [_WORD(owner.offset(name))], inbounds=True)
    value = builder.load(builder.bitcast(address, stored.as_pointer()))
    # Members never change, so no store into an array makes LLVM read one again.
    value.set_metadata("invariant.load", builder.module.add_metadata([]))
    return builder.icmp_unsigned("!=", value, _WORD(0)) if member == types.boolean else value


def address_in(context: Any, builder: Any, items: Any, index: Any, count: Any = None) -> Any:
    """Of the first of `count` items, by default one."""
    if CHECKED:
        items, length = cgutils.unpack_tuple(builder, items, 2)
        count = index.type(1) if count is None else count
        # Compared without sign, a negative number is a huge one.
        outside = builder.or_(
            builder.icmp_unsigned(">", index, length),
            builder.icmp_unsigned(">", count, builder.sub(length, index)),
        )
        with cgutils.if_unlikely(builder, outside):
            message = f"{context.fndesc.qualname} went outside an array"
            context.call_conv.return_user_exc(builder, IndexError, (message,))
    return builder.gep(items, [index], inbounds=True)


def _load(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    address = address_in(context, builder, values[0], values[1])
    return context.unpack_value(builder, signature.return_type, address)


def _store(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    address = address_in(context, builder, values[0], values[1])
    context.pack_value(builder, signature.args[2], values[2], address)
    return context.get_dummy_value()


def _compiled_move(_: Any, target: Any, to: Any, source: Any, start: Any, count: Any) -> Any:
    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        size = context.get_abi_sizeof(context.get_data_type(target.dtype))
        ends = [
            address_in(context, builder, values[at], values[at + 1], values[4]) for at in (0, 2)
        ]
        cgutils.raw_memmove(builder, *ends, values[4], size)
        return context.get_dummy_value()

    if target != source:
        return None
    return types.none(target, types.intp, source, types.intp, types.intp), generate


def _plain_move(target: Any, to: int, source: Any, start: int, count: int) -> None:
    """Copy `count` items. The ranges may overlap."""
    target[to : to + count] = source[start : start + count].copy()


def plain_or_compiled(plain: T, compiled: Callable[..., Any]) -> T:
    chosen: T = plain if numba.config.DISABLE_JIT else intrinsic(compiled)
    return chosen


register_model(_Items)(_PointerModel)
register_model(_Struct)(_PointerModel)
unbox(_Struct)(_unbox)
templates.infer_getattr(_MemberTyping)
templates.infer_global(operator.getitem)(_ItemTyping)
templates.infer_global(operator.setitem)(_ItemTyping)
lower_getattr_generic(_Struct)(_member)
lower_builtin(operator.getitem, _Items, types.Integer)(_load)
lower_builtin(operator.setitem, _Items, types.Integer, types.Any)(_store)

move = plain_or_compiled(_plain_move, _compiled_move)
