import os
import pwd
from pathlib import Path

INTEGRATIONS = Path(__file__).resolve().parents[2] / "integrations"
ME, OTHER = pwd.getpwuid(os.getuid()).pw_name, 'o"ther\\'
MARKUP = "<img src=x>é&amp;"
# Far more than the default, since any test may be held up.
PATIENT = {"QUEUETUNE_PATIENCE": "300"}
