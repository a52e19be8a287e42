"""Finds an engine by its name. Each loads its library only when it is chosen."""

from queuetune.base.errors import missing_extra
from queuetune.optimizer.engines.base import Engine
from queuetune.optimizer.options import EngineName


def engine_named(name: EngineName) -> Engine:
    if name == "optuna":
        require_optuna()
        from queuetune.optimizer.engines import optuna

        return optuna.propose
    from queuetune.optimizer.engines import nsga2

    return nsga2.propose


def require_optuna() -> None:
    try:
        import optuna  # noqa: F401
    except ImportError:
        raise missing_extra("Optuna", "optuna") from None
