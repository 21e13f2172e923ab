from tests.audit.scratch import project
from tests.rig.fixtures import box

__all__ = ["box", "project"]
