"""What a real Kueue did with small workloads."""

from pathlib import Path

RECORDINGS = Path(__file__).parents[1] / "simulator" / "kueue_recordings"
CONTROLLER = RECORDINGS / "controller-config.yaml"
