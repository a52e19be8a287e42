"""Finds an engine by its name. Each loads its library only when it is chosen."""

from queuetune.base.errors import missing_extra
from queuetune.optimizer.engines.base import Engine
from queuetune.optimizer.options import EngineName
from queuetune.optimizer.space.drafts import Space


def engine_named(name: EngineName, space: Space) -> Engine:
    if name == "optuna":
        require_optuna()
        from queuetune.optimizer.engines.optuna import OptunaEngine

        return OptunaEngine(space)
    from queuetune.optimizer.engines.nsga2 import Nsga2Engine

    return Nsga2Engine(space)


def require_optuna() -> None:
    try:
        import optuna  # noqa: F401
    except ImportError:
        raise missing_extra("Optuna", "optuna") from None
