"""How kernels are declared and compiled.

Python calls an `entry`, which calls `kernel`s. A `hook` is a kernel that each scheduler or kind of
capacity may implement in its own way. The choice is made while compiling, so an entry holds only
the code of its own scheduler.
"""

import functools
import inspect
from collections.abc import Callable
from typing import Any, Generic, ParamSpec, TypeVar, cast

import numba
from numba.core import codegen, compiler
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target
from numba.core.runtime import rtsys
from numba.extending import intrinsic

from queuetune.simulator.compiling.cache import cache_folder, forget

F = TypeVar("F", bound=Callable[..., Any])
P = ParamSpec("P")
T = TypeVar("T")

_implementations: dict[Callable[..., Any], dict[type, Callable[..., Any]]] = {}


def kernel(function: F) -> F:
    """Compile a function that only other kernels call."""
    return function if numba.config.DISABLE_JIT else _callable(function, lambda _: function, False)


def inline(function: F) -> F:
    """The same, for a small function on the hot path."""
    return function if numba.config.DISABLE_JIT else _callable(function, lambda _: function, True)


def hook(member: str) -> Callable[[F], F]:
    """A kernel whose body is chosen by the class of this member of its first argument.

    A class inherits its bases' bodies. The decorated function serves every class that has none.
    """

    def decorate(default: F) -> F:
        bodies: dict[type, Callable[..., Any]] = {}

        def body(kind: type) -> Callable[..., Any]:
            return next((bodies[each] for each in kind.__mro__ if each in bodies), default)

        def uncompiled(world: Any, *others: Any) -> Any:
            return body(type(getattr(world, member)))(world, *others)

        def choose(world: Any) -> Callable[..., Any]:
            return body(world.members[member].source_class)

        result = uncompiled if numba.config.DISABLE_JIT else _callable(default, choose, True)
        _implementations[result] = bodies
        return cast(F, result)

    return decorate


def implements(hooked: Callable[..., Any], kind: type) -> Callable[[F], F]:
    def register(function: F) -> F:
        _implementations[hooked][kind] = function
        return function

    return register


class Entry(Generic[P, T]):
    """A function that Python calls. Its machine code is kept for later processes."""

    def __init__(self, function: Callable[P, T]) -> None:
        self._function = function
        self._loaded: dict[object, Callable[P, T]] = {}
        """By the kind of world, since the classes of its members choose the hooks."""

    def __call__(self, *arguments: P.args, **keywords: P.kwargs) -> T:
        return self.load(*arguments, **keywords)(*arguments, **keywords)

    def load(self, *arguments: P.args, **_: P.kwargs) -> Callable[P, T]:
        """The machine code for arguments like these, compiled if need be. It releases the GIL."""
        if numba.config.DISABLE_JIT:
            return self._function
        if (kind := getattr(arguments[0], "_numba_type_", None)) not in self._loaded:
            with global_compiler_lock:
                if kind not in self._loaded:
                    self._loaded[kind] = self._compile(tuple(map(numba.typeof, arguments)))
        return self._loaded[kind]

    def _compile(self, signature: tuple[Any, ...]) -> Callable[P, T]:
        folder = cache_folder()
        # No fast-math: the order of events depends on exact comparisons and on infinity.
        options = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
        before, numba.config.CACHE_DIR = numba.config.CACHE_DIR, str(folder)
        try:
            compiled = numba.njit(cache=folder is not None, **options)(self._function)
        finally:
            numba.config.CACHE_DIR = before
        try:
            if not (folder and _load_cached(compiled, signature)):
                compiled.compile(signature)
        except numba.NumbaError:
            raise
        except Exception:
            # A damaged file fails to load in many ways, and a full disk fails to save.
            forget(folder)
            if not compiled.signatures:
                compiled.compile(signature)
        return cast(Callable[P, T], compiled)


entry = Entry


def _load_cached(dispatcher: Any, signature: tuple[Any, ...]) -> bool:
    """numba's own way first imports all that it could compile, SciPy's BLAS included."""
    rtsys.initialize(dispatcher.targetctx)
    found = dispatcher._cache._load_overload(signature, dispatcher.targetctx)
    if found is not None:
        dispatcher.add_overload(found)
    return found is not None


class _LinkedOnly(codegen.JITCodeLibrary):  # type: ignore[misc]
    """Code that is optimised and turned into machine code only as a part of some entry.

    numba would do both for each function together with all that it calls, so the innermost ones
    were compiled a dozen times over.
    """

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


@functools.cache
def _compile_inner(function: Callable[..., Any], kinds: tuple[Any, ...], inlined: bool) -> Any:
    flags = compiler.Flags()
    flags.no_compile = flags.no_cpython_wrapper = flags.no_cfunc_wrapper = flags.nrt = True
    flags.error_model, flags.forceinline = "numpy", inlined
    target = cpu_target.target_context
    library = _LinkedOnly(target.codegen(), function.__qualname__)
    return compiler.compile_extra(
        cpu_target.typing_context, target, function, kinds, None, flags, {}, library=library
    )


def _widened(kind: Any) -> Any:
    """So that a function is not compiled again for each width of integer."""
    kind = numba.types.unliteral(kind)
    return numba.types.int64 if isinstance(kind, numba.types.Integer) else kind


def _callable(model: F, choose: Callable[[Any], Callable[..., Any]], inlined: bool) -> F:
    """What kernels call in place of `model`. `choose` gets the type of the first argument."""

    def resolve(_: Any, *kinds: Any) -> Any:
        result = _compile_inner(choose(kinds[0]), tuple(map(_widened, kinds)), inlined)

        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            context.add_linking_libs([result.library])
            return context.call_internal(builder, result.fndesc, signature, values)

        return result.signature, generate

    context = inspect.Parameter("typing_context", inspect.Parameter.POSITIONAL_OR_KEYWORD)
    parameters = [context, *inspect.signature(model).parameters.values()]
    vars(resolve)["__signature__"] = inspect.Signature(parameters)
    resolve.__name__ = model.__name__
    return cast(F, intrinsic(resolve))
