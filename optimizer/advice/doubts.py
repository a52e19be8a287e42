"""Other ways that the cluster may really be, under which a change must pass too."""

from typing import Literal, NamedTuple

from queuetune.simulator.model.names import MAX_SECONDS
from queuetune.simulator.model.settings import Settings


class Doubt(NamedTuple):
    name: Literal["noisy_estimates", "lost_progress"]
    condition: str
    """Such as `if evicted jobs lose their progress`."""
    settings: Settings


def near_fits(settings: Settings) -> list[Settings]:
    return [settings.replace(site=site) for site in settings.cluster.near_fits()]


def flattering_assumptions(settings: Settings, evicts: bool) -> list[Doubt]:
    """What the study took for granted that no real cluster grants."""
    doubts = []
    if settings.estimates == "exact":
        predict_on = "noisy" if settings.predict_on == "exact" else settings.predict_on
        noisy = settings.replace(
            estimates="noisy", predict_on=predict_on, sigma=settings.sigma or 1
        )
        doubts.append(Doubt("noisy_estimates", "if run times are only roughly known", noisy))
    # An elastic job keeps its progress whenever it is resized, so it has checkpoints.
    if evicts and settings.mode == "gang" and settings.checkpoint_interval is None:
        forgetful = settings.replace(checkpoint_interval=MAX_SECONDS)
        doubts.append(Doubt("lost_progress", "if evicted jobs lose their progress", forgetful))
    return doubts
